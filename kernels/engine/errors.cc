#include "kernels/engine/errors.h"

#include <algorithm>

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {
namespace {

constexpr char kLimitPayload[] = "quantwire.v1/limit";

}  // namespace

std::string Show(std::span<const int64_t> values) {
  const auto shown = values.first(std::min<size_t>(values.size(), 12));
  return absl::StrCat("[", absl::StrJoin(shown, ", "),
                      shown.size() < values.size() ? ", ...]" : "]");
}

std::string Quote(std::string_view text) {
  const std::string shown(text.substr(0, 64));
  return absl::StrCat("\"", absl::CHexEscape(shown), shown.size() < text.size() ? "...\"" : "\"");
}

absl::Status LimitError(const std::string& name, const std::string& message) {
  absl::Status status = absl::ResourceExhaustedError(message);
  status.SetPayload(kLimitPayload, absl::Cord(name));
  return status;
}

std::string LimitName(const absl::Status& status) {
  return std::string(status.GetPayload(kLimitPayload).value_or(absl::Cord()));
}

}  // namespace quantwire::kernels
