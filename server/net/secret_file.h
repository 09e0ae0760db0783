// Reads the files that the security flags name.

#pragma once

#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace quantwire::server {

// The first `size` bytes of a file, or nothing if it cannot be read.
inline std::string ReadStart(const std::string& path, size_t size) {
  std::ifstream file(path);
  std::string text;
  for (char c = 0; text.size() < size && file.get(c);) text += c;
  return text;
}

// Names the flag and the file, with `problem` unless the file cannot be read at all.
inline absl::Status BadFile(const char* flag, const std::string& path, const std::string& problem) {
  const std::string cause =
      std::ifstream(path) ? problem : "cannot be read: " + std::generic_category().message(errno);
  return absl::InvalidArgumentError(absl::StrCat(flag, " ", path, " ", cause));
}

}  // namespace quantwire::server
