#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "absl/strings/ascii.h"

namespace quantwire {

// A transform for a flag of integers. It drops leading zeros, since CLI11 reads 010 as octal.
inline CLI::Validator Decimal() {
  const auto drop_zeros = [](std::string& text) {
    const size_t first = text.find_first_not_of(" +-");
    while (first < text.size() && text[first] == '0' && absl::ascii_isdigit(text[first + 1])) {
      text.erase(first, 1);
    }
    return std::string();
  };
  return {drop_zeros, ""};
}

}  // namespace quantwire
