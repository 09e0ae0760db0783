#include "client/cli/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;

// Of the system call that has just failed.
absl::Status SystemError(const char* action, const std::string& name) {
  const int number = errno;
  const std::string message =
      absl::StrCat("cannot ", action, " ", name, ": ", std::generic_category().message(number));
  return number == ENOENT ? absl::NotFoundError(message) : absl::UnknownError(message);
}

absl::Status Exists(const fs::path& path) {
  return absl::AlreadyExistsError(absl::StrCat(path.string(), " exists; --force replaces it"));
}

fs::path HiddenBeside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / absl::StrCat(".quantwire-", absl::Hex(random()), absl::Hex(random()));
}

int Create(const fs::path& path) {
  return open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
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

absl::StatusOr<std::shared_ptr<File>> File::Open(const fs::path& path) {
  // Opening a named pipe would otherwise wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError("read", path);
  auto file = std::make_shared<File>(descriptor, path);
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return SystemError("read", path);
  if (S_ISDIR(status.st_mode)) return file->Invalid("is a folder, not a file");
  if (!S_ISREG(status.st_mode)) return file->Invalid("is a pipe or a device; save it to a file");
  file->size_ = status.st_size;
  return file;
}

absl::StatusOr<std::shared_ptr<File>> File::Scratch(const fs::path& beside) {
  const std::string name = absl::StrCat("a temporary file beside ", beside.string());
  const fs::path hidden = HiddenBeside(beside);
  const int descriptor = Create(hidden);
  if (descriptor < 0) return SystemError("write", name);
  unlink(hidden.c_str());
  return std::make_shared<File>(descriptor, name);
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status File::Read(int64_t offset, MutableBytes into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), offset);
    if (count < 0) return SystemError("read", name_);
    if (count == 0) return Invalid(absl::StrCat("is truncated: it ends at byte ", offset));
    offset += count;
    into = into.subspan(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> File::ReadText(int64_t offset, int64_t size) const {
  std::string text(size, '\0');
  RETURN_IF_ERROR(Read(offset, std::as_writable_bytes(std::span(text))));
  return text;
}

absl::Status File::Write(int64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0) return SystemError("write", name_);
    offset += count;
    bytes = bytes.subspan(count);
  }
  size_ = std::max(size_, offset);
  return absl::OkStatus();
}

absl::Status File::Close() {
  return close(std::exchange(descriptor_, -1)) == 0 ? absl::OkStatus()
                                                    : SystemError("write", name_);
}

absl::Status File::Invalid(const std::string& cause) const {
  return absl::InvalidArgumentError(absl::StrCat(name_, " ", cause));
}

Outputs::~Outputs() {
  for (const Entry& entry : entries_) unlink((entry.placed ? entry.path : entry.hidden).c_str());
}

absl::StatusOr<File*> Outputs::Add(const fs::path& path) {
  std::error_code ignored;
  for (const fs::path& input : inputs_) {
    if (fs::equivalent(path, input, ignored)) {
      return absl::InvalidArgumentError(
          absl::StrCat(path.string(), " is an input too; write to another file"));
    }
  }
  const fs::file_status found = fs::status(path, ignored);
  if (!path.has_filename() || (fs::exists(found) && !fs::is_regular_file(found))) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", path.string(), "\" is not a regular file; name a file to write"));
  }
  if (!force_ && fs::exists(fs::symlink_status(path, ignored))) return Exists(path);

  fs::path hidden = HiddenBeside(path);
  const int descriptor = Create(hidden);
  if (descriptor < 0) return SystemError("write", path);
  entries_.push_back({path, std::move(hidden), std::make_unique<File>(descriptor, path)});
  return entries_.back().file.get();
}

absl::Status Outputs::Commit() {
  for (const Entry& entry : entries_) RETURN_IF_ERROR(entry.file->Close());
  // The old first file must never be found with the new others.
  if (force_ && entries_.size() > 1 && unlink(entries_[0].path.c_str()) != 0 && errno != ENOENT) {
    return SystemError("replace", entries_[0].path);
  }
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    entry->placed = force_ ? std::rename(entry->hidden.c_str(), entry->path.c_str()) == 0
                           : RenameToNew(entry->hidden, entry->path);
    if (entry->placed) continue;
    return errno == EEXIST ? Exists(entry->path) : SystemError("write", entry->path);
  }
  entries_.clear();
  return absl::OkStatus();
}

}  // namespace quantwire::cli
