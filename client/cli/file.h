// Files that are read at any offset, and files that appear whole or not at all.

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "quantwire/tensor.h"

namespace quantwire::cli {

// Every error names the file.
class File {
 public:
  // A regular file, to read.
  static absl::StatusOr<std::shared_ptr<File>> Open(const std::filesystem::path& path);
  // A nameless file on the same disk as `beside`, since /tmp may be memory.
  static absl::StatusOr<std::shared_ptr<File>> Scratch(const std::filesystem::path& beside);

  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& name() const { return name_; }
  // As it was when opened, or as far as it has been written.
  int64_t size() const { return size_; }

  absl::Status Read(int64_t offset, MutableBytes into) const;
  absl::StatusOr<std::string> ReadText(int64_t offset, int64_t size) const;
  absl::Status Write(int64_t offset, Bytes bytes);
  // Writes after all that has been written.
  absl::Status Append(Bytes bytes) { return Write(size_, bytes); }
  absl::Status Append(const std::string& text) { return Append(std::as_bytes(std::span(text))); }
  // Some file systems report a full disk only here.
  absl::Status Close();

  // INVALID_ARGUMENT about this file's contents.
  absl::Status Invalid(const std::string& cause) const;

 private:
  int descriptor_;
  std::string name_;
  int64_t size_ = 0;
};

// The files that one command writes. They keep hidden names until Commit, and are removed without
// it.
class Outputs {
 public:
  // None of `inputs` is ever replaced, and no other file unless `force`.
  Outputs(std::vector<std::filesystem::path> inputs, bool force)
      : inputs_(std::move(inputs)), force_(force) {}
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs();

  absl::StatusOr<File*> Add(const std::filesystem::path& path);

  // The first file appears last, so whoever finds it also finds the others that belong to it.
  absl::Status Commit();

 private:
  struct Entry {
    std::filesystem::path path;
    std::filesystem::path hidden;
    std::unique_ptr<File> file;
    bool placed = false;
  };

  std::vector<std::filesystem::path> inputs_;
  bool force_;
  std::vector<Entry> entries_;
};

}  // namespace quantwire::cli
