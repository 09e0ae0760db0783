// Building and passing on the library's errors.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

#define QUANTWIRE_RETURN_IF_ERROR(expression)                               \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

namespace quantwire::kernels {

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// "[4, 768]", cut short if it is long.
std::string Show(std::span<const int64_t> values);

// A caller's text in quotes, escaped, and cut short if it is long.
std::string Quote(std::string_view text);

}  // namespace quantwire::kernels
