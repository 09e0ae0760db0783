// Building and passing on the library's errors.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire::kernels {

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Abseil's string_view may not be the standard one.
inline std::string Text(std::string_view name) { return std::string(name); }

// "[4, 768]", cut short if it is long.
std::string Show(std::span<const int64_t> values);

// A caller's text in quotes, escaped, and cut short if it is long.
std::string Quote(std::string_view text);

}  // namespace quantwire::kernels
