// What the fuzzers of file readers share.

#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "quantwire/stream.h"

namespace quantwire::files {

inline void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", what);
  std::abort();
}

class Folder {
 public:
  Folder() {
    std::string name = std::filesystem::temp_directory_path() / "quantwire-fuzz-XXXXXX";
    Require(mkdtemp(name.data()) != nullptr, "a temporary folder");
    path_ = name;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path Write(const char* name, const std::string& bytes) const {
    // Truncating a file would have the file system flush it.
    std::filesystem::remove(path_ / name);
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

inline std::string ReadAll(const Source& source) {
  std::string bytes(source.size, '\0');
  const MutableBytes all = std::as_writable_bytes(std::span(bytes));
  if (all.empty()) return bytes;
  const int64_t cut = source.size / 3;
  Require(source.read(0, all.first(cut)).ok() && source.read(cut, all.subspan(cut)).ok(),
          "accepted data is readable, cut anywhere");
  return bytes;
}

}  // namespace quantwire::files
