// The files that one command writes, which appear whole or not at all.

#pragma once

#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/file.h"

namespace quantwire::files {

// Files keep hidden names until Commit. Without it they are removed, with the folders made for
// them. What they replace is removed only once they are all in place and on the disk.
class Outputs {
 public:
  // None of `inputs` is ever replaced, and no other file unless `force`.
  Outputs(std::vector<std::filesystem::path> inputs, bool force)
      : inputs_(std::move(inputs)), force_(force) {}
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs();

  bool force() const { return force_; }

  // Makes the folder and its parents where they are missing.
  absl::Status AddFolder(const std::filesystem::path& path);
  absl::StatusOr<File*> Add(const std::filesystem::path& path);
  // Has Commit remove a file of an earlier output, which would be taken for part of this one.
  absl::Status Retire(const std::filesystem::path& path);

  // The first file appears last, so whoever finds it also finds the others that belong to it.
  absl::Status Commit();

 private:
  struct Entry {
    std::filesystem::path path;
    std::filesystem::path hidden;
    std::shared_ptr<File> file;
    bool placed = false;
  };

  absl::Status CheckReplaceable(const std::filesystem::path& path) const;
  absl::Status MoveAside(const std::filesystem::path& path);

  std::vector<std::filesystem::path> inputs_;
  bool force_;
  std::vector<Entry> entries_;
  std::vector<std::filesystem::path> folders_;
  std::vector<std::filesystem::path> retired_;
  // Where old files were and where they wait, in the order of their moves.
  std::vector<std::pair<std::filesystem::path, std::filesystem::path>> aside_;
  // A file with no forerunner of its name is no more open than those that the others replace.
  mode_t mode_ = 0666;
};

}  // namespace quantwire::files
