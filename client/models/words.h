// The tables here give lists of names as one string, with spaces between.

#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace quantwire::models {

inline std::vector<std::string> Words(const char* list) { return absl::StrSplit(list, ' '); }

inline bool IsOneOf(const std::string& word, const char* list) {
  return std::ranges::count(Words(list), word) != 0;
}

// For a list of shell patterns.
inline bool MatchesOneOf(const std::string& word, const char* patterns) {
  return std::ranges::any_of(Words(patterns), [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), word.c_str(), 0) == 0;
  });
}

}  // namespace quantwire::models
