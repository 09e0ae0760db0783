#include "client/cli/files/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;

absl::Status Exists(const fs::path& path) {
  return absl::AlreadyExistsError(absl::StrCat(path.string(), " exists; --force replaces it"));
}

// Fails with EEXIST instead of replacing a file that has appeared since the command began.
bool RenameToNew(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  // NFS and FUSE lack that flag.
  if (errno != EINVAL) return false;
  if (access(to.c_str(), F_OK) != 0) return std::rename(from.c_str(), to.c_str()) == 0;
  errno = EEXIST;
  return false;
}

}  // namespace

Outputs::~Outputs() {
  for (const Entry& entry : entries_) unlink((entry.placed ? entry.path : entry.hidden).c_str());
  entries_.clear();
  for (; !folders_.empty(); folders_.pop_back()) rmdir(folders_.back().c_str());
}

absl::Status Outputs::CheckReplaceable(const fs::path& path) const {
  std::error_code ignored;
  const fs::file_status found = fs::status(path, ignored);
  if (!path.has_filename() || (fs::exists(found) && !fs::is_regular_file(found))) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", path.string(), "\" is not a regular file; name a file to write"));
  }
  if (!fs::exists(fs::symlink_status(path, ignored))) return absl::OkStatus();
  for (const fs::path& input : inputs_) {
    if (fs::equivalent(path, input, ignored)) {
      return absl::InvalidArgumentError(
          absl::StrCat(path.string(), " is an input too; write to another file"));
    }
  }
  return force_ ? absl::OkStatus() : Exists(path);
}

absl::Status Outputs::AddFolder(const fs::path& path) {
  if (path.empty()) return absl::InvalidArgumentError("the name of the output folder is empty");
  fs::path folder;
  for (const fs::path& part : path) {
    folder /= part;
    std::error_code ignored;
    if (fs::is_directory(folder, ignored)) continue;
    if (mkdir(folder.c_str(), 0777) != 0) {
      return errno == EEXIST ? absl::InvalidArgumentError(folder.string() + " is not a folder")
                             : SystemError("make the folder", folder);
    }
    folders_.push_back(folder);
  }
  return absl::OkStatus();
}

absl::StatusOr<File*> Outputs::Add(const fs::path& path) {
  RETURN_IF_ERROR(CheckReplaceable(path));
  for (const Entry& entry : entries_) {
    if (entry.path.lexically_normal() == path.lexically_normal()) {
      return absl::InvalidArgumentError(path.string() + " is named for two outputs");
    }
  }
  fs::path hidden;
  ASSIGN_OR_RETURN(const auto file, File::CreateHidden(path, hidden));
  entries_.push_back({path, std::move(hidden), file});
  return file.get();
}

absl::Status Outputs::Retire(const fs::path& path) {
  RETURN_IF_ERROR(CheckReplaceable(path));
  retired_.push_back(path);
  return absl::OkStatus();
}

absl::Status Outputs::Commit() {
  for (const Entry& entry : entries_) RETURN_IF_ERROR(entry.file->Close());
  // The old first file must never be found with the new others.
  if (force_ && entries_.size() > 1) retired_.insert(retired_.begin(), entries_[0].path);
  for (const fs::path& path : retired_) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) return SystemError("replace", path);
  }
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    entry->placed = force_ ? std::rename(entry->hidden.c_str(), entry->path.c_str()) == 0
                           : RenameToNew(entry->hidden, entry->path);
    if (entry->placed) continue;
    return errno == EEXIST ? Exists(entry->path) : SystemError("write", entry->path);
  }
  entries_.clear();
  folders_.clear();
  return absl::OkStatus();
}

}  // namespace quantwire::cli
