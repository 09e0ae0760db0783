// Transforms for flags that take a unit.
//
//   app.add_option("--max-memory", bytes)->transform(SizeInBytes());  // 4096, 64MB, 1.5GiB
//   app.add_option("--timeout", seconds)->transform(TimeInSeconds());  // 2.5, 30s, 500ms, 1m30s

#pragma once

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"

namespace quantwire {

// Units are in any letter case, and their B may be left out. With a unit, a part of a byte is
// rounded away.
inline CLI::Validator SizeInBytes() {
  const auto convert = [](std::string& text) {
    constexpr std::string_view kPrefixes = "kmgtpe";
    std::string number = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
    double unit = 1;
    double count = 0;
    if (!absl::SimpleAtod(number, &count)) {
      if (number.ends_with('b')) number.pop_back();
      const bool binary = number.ends_with('i');
      const size_t end = number.size() - (binary ? 1 : 0);
      if (const size_t power = end > 0 ? kPrefixes.find(number[end - 1]) : kPrefixes.npos;
          power != kPrefixes.npos) {
        unit = std::pow(binary ? 1024 : 1000, power + 1);
        number.resize(end - 1);
      }
    }
    if (!absl::SimpleAtod(number, &count) || !(count >= 0 && count * unit < 0x1p63) ||
        (unit == 1 && count != std::floor(count))) {
      return absl::StrCat("\"", text, "\" is not a size such as 4096, 64MB or 1.5GiB");
    }
    text = absl::StrCat(std::llround(count * unit));
    return std::string();
  };
  return {convert, ""};
}

// A bare number is in seconds, and is left for the flag to check.
inline CLI::Validator TimeInSeconds() {
  const auto convert = [](std::string& text) {
    if (double seconds = 0; absl::SimpleAtod(text, &seconds)) return std::string();
    const std::string plain =
        absl::StrReplaceAll(absl::AsciiStrToLower(text), {{" ", ""}, {"sec", "s"}, {"min", "m"}});
    absl::Duration time;
    if (!absl::ParseDuration(plain, &time)) {
      return absl::StrCat("\"", text, "\" is not a time such as 30, 30s, 500ms, 5m or 1h");
    }
    text = absl::StrFormat("%.15g", absl::ToDoubleSeconds(time));
    return std::string();
  };
  return {convert, ""};
}

}  // namespace quantwire
