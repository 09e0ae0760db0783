#include "client/cli/files/json.h"

#include "absl/strings/str_cat.h"
#include "client/cli/files/file.h"
#include "client/cli/files/mistaken.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

constexpr int kMaxDepth = 64;
// A tensor takes about ten.
constexpr int64_t kMaxValues = 5'000'000;

// Reads a text without keeping it, so that one past a limit costs no memory. The parser's callback
// could do the same, but takes quadratic time in an object's members.
class LimitChecker final : public Json::json_sax_t {
 public:
  const std::string& fault() const { return fault_; }

  bool null() override { return Count(); }
  bool boolean(bool) override { return Count(); }
  bool number_integer(number_integer_t) override { return Count(); }
  bool number_unsigned(number_unsigned_t) override { return Count(); }
  bool number_float(number_float_t, const string_t&) override { return Count(); }
  bool string(string_t&) override { return Count(); }
  bool binary(binary_t&) override { return Count(); }
  bool key(string_t&) override { return true; }
  bool start_object(size_t) override { return Nest(1) && Count(); }
  bool start_array(size_t) override { return Nest(1) && Count(); }
  bool end_object() override { return Nest(-1); }
  bool end_array() override { return Nest(-1); }
  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    const std::string what = error.what();
    fault_ = "is not JSON in UTF-8: " + what.substr(what.find(' ') + 1, 200);
    return false;
  }

 private:
  bool Count() {
    if (++values_ > kMaxValues)
      fault_ = absl::StrCat("passes the limit of ", kMaxValues, " values");
    return fault_.empty();
  }

  bool Nest(int levels) {
    depth_ += levels;
    if (depth_ > kMaxDepth) fault_ = absl::StrCat("nests past the limit of ", kMaxDepth, " levels");
    return fault_.empty();
  }

  int depth_ = 0;
  int64_t values_ = 0;
  std::string fault_;
};

}  // namespace

absl::StatusOr<Json> ParseObject(const std::string& text) {
  LimitChecker checker;
  if (!Json::sax_parse(text, &checker)) return absl::InvalidArgumentError(checker.fault());
  Json json = Json::parse(text);
  if (!json.is_object()) return absl::InvalidArgumentError("is not a JSON object");
  return json;
}

absl::StatusOr<Json> LoadObject(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, LoadText(path, kMaxJsonSize));
  absl::StatusOr<Json> json = ParseObject(text);
  if (json.ok()) return json;
  const std::string cause = Mistaken(text).value_or(std::string(json.status().message()));
  return absl::InvalidArgumentError(absl::StrCat(path.string(), " ", cause));
}

const Json& Member(const Json& json, const std::string& key) {
  static const Json kNull;
  const auto found = json.find(key);
  return found == json.end() ? kNull : *found;
}

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace quantwire::cli
