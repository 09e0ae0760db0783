#include "client/files/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <set>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire::files {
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

bool IsThere(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// Waits for the disk to have a file or a folder, where it can be opened and has such a notion.
absl::Status Sync(const fs::path& path, const std::string& name) {
  const int descriptor = open(path.empty() ? "." : path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno == EACCES ? absl::OkStatus() : SystemError("write", name);
  const File closed_on_return(descriptor, name);
  return fsync(descriptor) == 0 || errno == EINVAL ? absl::OkStatus() : SystemError("write", name);
}

}  // namespace

Outputs::~Outputs() {
  for (const Entry& entry : entries_) unlink((entry.placed ? entry.path : entry.hidden).c_str());
  entries_.clear();
  for (; !aside_.empty(); aside_.pop_back()) {
    const auto& [home, aside] = aside_.back();
    // The first file must not return without the others.
    if (std::rename(aside.c_str(), home.c_str()) != 0) break;
    rmdir(aside.parent_path().c_str());
  }
  for (; !folders_.empty(); folders_.pop_back()) rmdir(folders_.back().c_str());
}

absl::Status Outputs::CheckReplaceable(const fs::path& path) const {
  std::error_code ignored;
  const fs::file_status found = fs::status(path, ignored);
  if (!path.has_filename() || (fs::exists(found) && !fs::is_regular_file(found))) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", path.string(), "\" is not a regular file; name a file to write"));
  }
  if (!IsThere(path)) return absl::OkStatus();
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
  struct stat old{};
  const bool replaces = stat(path.c_str(), &old) == 0;
  if (replaces) mode_ &= old.st_mode | 0600;
  ASSIGN_OR_RETURN(const auto file, File::CreateHidden(path, hidden, replaces ? 0600 : mode_));
  if (replaces) file->Succeed(old);
  entries_.push_back({path, std::move(hidden), file});
  return file.get();
}

absl::Status Outputs::Retire(const fs::path& path) {
  RETURN_IF_ERROR(CheckReplaceable(path));
  if (struct stat old{}; stat(path.c_str(), &old) == 0) mode_ &= old.st_mode | 0600;
  retired_.push_back(path);
  return absl::OkStatus();
}

// Old files keep their names, in one hidden folder, so that they open there after a kill.
absl::Status Outputs::MoveAside(const fs::path& path) {
  if (!IsThere(path)) return absl::OkStatus();
  const auto neighbour = std::ranges::find(
      aside_, path.parent_path(), [](const auto& moved) { return moved.first.parent_path(); });
  const fs::path folder =
      neighbour != aside_.end() ? neighbour->second.parent_path() : (HiddenPath(path) += "-old");
  const fs::path aside = folder / path.filename();
  if ((neighbour == aside_.end() && mkdir(folder.c_str(), 0700) != 0) ||
      std::rename(path.c_str(), aside.c_str()) != 0) {
    absl::Status failure = SystemError("replace", path);
    rmdir(folder.c_str());
    return failure;
  }
  aside_.emplace_back(path, aside);
  return absl::OkStatus();
}

absl::Status Outputs::Commit() {
  std::vector<fs::path> old;
  std::set<fs::path> homes;
  for (const Entry& entry : entries_) {
    RETURN_IF_ERROR(entry.file->Close());
    if (force_ && IsThere(entry.path)) old.push_back(entry.path);
    homes.insert(entry.path.parent_path());
  }
  old.insert(old.end(), retired_.begin(), retired_.end());
  const auto sync_homes = [&]() -> absl::Status {
    for (const fs::path& home : homes) RETURN_IF_ERROR(Sync(home, entries_[0].path));
    return absl::OkStatus();
  };
  if (!old.empty()) {
    for (const Entry& entry : entries_) RETURN_IF_ERROR(Sync(entry.hidden, entry.path));
  }
  // A lone file takes its forerunner's place in one step. Otherwise the old first file leaves
  // first, and so is never found with the new others.
  if (!old.empty() && entries_.size() + retired_.size() > 1) {
    for (const fs::path& path : old) RETURN_IF_ERROR(MoveAside(path));
    RETURN_IF_ERROR(sync_homes());
  }
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    entry->placed = force_ ? std::rename(entry->hidden.c_str(), entry->path.c_str()) == 0
                           : RenameToNew(entry->hidden, entry->path);
    if (entry->placed) continue;
    return errno == EEXIST ? Exists(entry->path) : SystemError("write", entry->path);
  }
  absl::Status synced = old.empty() ? absl::OkStatus() : sync_homes();
  // A lone file stays even so, since its forerunner is gone.
  if (!synced.ok() && !aside_.empty()) return synced;
  for (const auto& [home, aside] : aside_) {
    unlink(aside.c_str());
    rmdir(aside.parent_path().c_str());
  }
  aside_.clear();
  entries_.clear();
  folders_.clear();
  return synced;
}

}  // namespace quantwire::files
