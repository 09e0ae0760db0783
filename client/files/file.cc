#include "client/files/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire::files {

namespace fs = std::filesystem;

namespace {

// A store through a mapping moves a file's times only if it finds its page clean. So where another
// process has the file open for writing, as a refused lease shows, its pages are cleaned first.
void ExposeMappedWrites(int descriptor) {
  // A lease that is broken while it is held sends a signal, by default a fatal one.
  if (fcntl(descriptor, F_SETSIG, SIGURG) != 0) return;
  if (fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0) {
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
  } else if (errno == EAGAIN) {
    fdatasync(descriptor);
  }
}

}  // namespace

absl::Status SystemError(const char* action, const std::string& name) {
  const int number = errno;
  const std::string message =
      absl::StrCat("cannot ", action, " ", name, ": ", std::generic_category().message(number));
  return number == ENOENT || number == ENOTDIR ? absl::NotFoundError(message)
                                               : absl::UnknownError(message);
}

absl::Status About(const std::string& subject, const absl::Status& status) {
  return {status.code(), absl::StrCat(subject, ": ", status.message())};
}

absl::StatusOr<std::shared_ptr<File>> File::Open(const fs::path& path) {
  // Opening a named pipe would otherwise wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    absl::Status failure = SystemError("read", path);
    std::error_code no_link;
    const fs::path target = fs::read_symlink(path, no_link);
    if (no_link || !absl::IsNotFound(failure)) return failure;
    return absl::NotFoundError(
        absl::StrCat(path.string(), " is a link to ", target.string(), ", which is missing"));
  }
  auto file = std::make_shared<File>(descriptor, path);
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return SystemError("read", path);
  if (S_ISDIR(status.st_mode)) return file->Invalid("is a folder, not a file");
  if (!S_ISREG(status.st_mode)) return file->Invalid("is a pipe or a device; save it to a file");
  ExposeMappedWrites(descriptor);
  file->size_ = status.st_size;
  file->as_opened_ = status;
  return file;
}

fs::path HiddenPath(const fs::path& beside) {
  std::random_device random;
  return beside.parent_path() /
         absl::StrCat(".quantwire-", absl::Hex(random()), absl::Hex(random()));
}

absl::StatusOr<std::shared_ptr<File>> File::CreateHidden(const fs::path& beside, fs::path& hidden,
                                                         mode_t mode) {
  hidden = HiddenPath(beside);
  const int descriptor = open(hidden.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return SystemError("write", beside);
  return std::make_shared<File>(descriptor, beside);
}

absl::StatusOr<std::shared_ptr<File>> File::Scratch(const fs::path& beside) {
  fs::path hidden;
  ASSIGN_OR_RETURN(auto file, CreateHidden(beside, hidden, 0600));
  unlink(hidden.c_str());
  file->name_ = absl::StrCat("a temporary file beside ", beside.string());
  return file;
}

absl::StatusOr<std::shared_ptr<File>> File::StandardOutput() {
  auto file = std::make_shared<File>(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "standard output");
  if (file->descriptor_ < 0) return SystemError("write", file->name_);
  if (isatty(STDOUT_FILENO) != 0) return file->Invalid("is a terminal; pipe it, or name a file");
  file->is_stream_ = true;
  return file;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool File::Changed() const {
  struct stat now{};
  if (!as_opened_ || fstat(descriptor_, &now) != 0) return false;
  const struct stat& then = *as_opened_;
  const auto differ = [](timespec a, timespec b) {
    return a.tv_sec != b.tv_sec || a.tv_nsec != b.tv_nsec;
  };
  if (now.st_size != then.st_size || differ(now.st_mtim, then.st_mtim)) return true;
  // A writer can put that time back, but not this one, which chmod, ln, rm and mv move too.
  struct stat named{};
  return differ(now.st_ctim, then.st_ctim) && now.st_mode == then.st_mode &&
         now.st_nlink == then.st_nlink && stat(name_.c_str(), &named) == 0 &&
         named.st_ino == now.st_ino;
}

absl::Status File::Read(int64_t offset, MutableBytes into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), offset);
    if (count < 0) return SystemError("read", name_);
    if (count == 0) break;
    offset += count;
    into = into.subspan(count);
  }
  // A write sets the file's times before its bytes, so those just read are from before any.
  if (Changed()) return absl::DataLossError(name_ + " changed while it was being read");
  if (!into.empty()) return Invalid(absl::StrCat("is truncated: it ends at byte ", offset));
  return absl::OkStatus();
}

absl::StatusOr<std::string> File::ReadText(int64_t offset, int64_t size) const {
  std::string text(size, '\0');
  RETURN_IF_ERROR(Read(offset, std::as_writable_bytes(std::span(text))));
  return text;
}

absl::Status File::Write(int64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = is_stream_ ? write(descriptor_, bytes.data(), bytes.size())
                                     : pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    // A parent such as Node hands over its pipes in non-blocking mode.
    if (pollfd room{descriptor_, POLLOUT, 0};
        count < 0 && errno == EAGAIN && poll(&room, 1, -1) > 0) {
      continue;
    }
    if (count < 0) return SystemError("write", name_);
    offset += count;
    bytes = bytes.subspan(count);
  }
  for (int64_t size = size_; size < offset && !size_.compare_exchange_weak(size, offset);) {
  }
  return absl::OkStatus();
}

void File::Succeed(const struct stat& old) {
  const bool same_group =
      fchown(descriptor_, old.st_uid, old.st_gid) == 0 || fchown(descriptor_, -1, old.st_gid) == 0;
  // Another group gets no more than everyone had. A file system without modes may refuse.
  const mode_t group = same_group ? S_IRWXG : (old.st_mode & S_IRWXO) << 3;
  fchmod(descriptor_, old.st_mode & (S_IRWXU | group | S_IRWXO));
}

absl::Status File::Close() {
  if (descriptor_ < 0 || close(std::exchange(descriptor_, -1)) == 0) return absl::OkStatus();
  return SystemError("write", name_);
}

absl::Status File::Invalid(const std::string& cause) const {
  return absl::InvalidArgumentError(absl::StrCat(name_, " ", cause));
}

std::string Ending(const fs::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

absl::StatusOr<std::string> LoadText(const fs::path& path, int64_t limit) {
  ASSIGN_OR_RETURN(const auto file, File::Open(path));
  if (file->size() > limit) {
    return file->Invalid(absl::StrCat("has ", file->size(), " bytes; the limit is ", limit));
  }
  return file->ReadText(0, file->size());
}

}  // namespace quantwire::files
