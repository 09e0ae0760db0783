// Files that are read and written at any offset.

#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "quantwire/tensor.h"

namespace quantwire::files {

// Every error names the file.
class File {
 public:
  // A regular file, to read. A read fails if the file has been written to since.
  static absl::StatusOr<std::shared_ptr<File>> Open(const std::filesystem::path& path);
  // A new file beside `beside`, whose hidden name is put in `hidden`.
  static absl::StatusOr<std::shared_ptr<File>> CreateHidden(const std::filesystem::path& beside,
                                                            std::filesystem::path& hidden,
                                                            mode_t mode);
  // A nameless file on the same disk as `beside`, since /tmp may be memory.
  static absl::StatusOr<std::shared_ptr<File>> Scratch(const std::filesystem::path& beside);
  // It can only be appended to.
  static absl::StatusOr<std::shared_ptr<File>> StandardOutput();

  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& name() const { return name_; }
  bool is_stream() const { return is_stream_; }
  // As it was when opened, or as far as it has been written.
  int64_t size() const { return size_; }

  absl::Status Read(int64_t offset, MutableBytes into) const;
  absl::StatusOr<std::string> ReadText(int64_t offset, int64_t size) const;
  // Enough of the first bytes to tell its format.
  absl::StatusOr<std::string> ReadStart() const {
    return ReadText(0, std::min<int64_t>(size_, 32));
  }
  // Several threads may write at once.
  absl::Status Write(int64_t offset, Bytes bytes);
  // Writes after all that has been written.
  absl::Status Append(Bytes bytes) { return Write(size_, bytes); }
  absl::Status Append(const std::string& text) { return Append(std::as_bytes(std::span(text))); }
  // Takes the permissions of a file that it is to replace, and its owners where that is allowed.
  void Succeed(const struct stat& old);
  // Some file systems report a full disk only here. Closing again does nothing.
  absl::Status Close();

  // INVALID_ARGUMENT about this file's contents.
  absl::Status Invalid(const std::string& cause) const;

 private:
  bool Changed() const;

  int descriptor_;
  std::string name_;
  bool is_stream_ = false;
  std::atomic<int64_t> size_ = 0;
  // Of an input.
  std::optional<struct stat> as_opened_;
};

// An unused name beside `beside`, which listings and loaders pass over.
std::filesystem::path HiddenPath(const std::filesystem::path& beside);

// The name's extension, in lower case.
std::string Ending(const std::filesystem::path& path);

// The whole of a file of at most `limit` bytes.
absl::StatusOr<std::string> LoadText(const std::filesystem::path& path, int64_t limit);

// Of the system call that has just failed, as "cannot ACTION NAME: cause".
absl::Status SystemError(const char* action, const std::string& name);

// `status` with "SUBJECT: " before its message.
absl::Status About(const std::string& subject, const absl::Status& status);

}  // namespace quantwire::files
