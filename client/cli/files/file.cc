#include "client/cli/files/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire::cli {

namespace fs = std::filesystem;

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
  file->size_ = status.st_size;
  return file;
}

absl::StatusOr<std::shared_ptr<File>> File::CreateHidden(const fs::path& beside, fs::path& hidden) {
  std::random_device random;
  hidden =
      beside.parent_path() / absl::StrCat(".quantwire-", absl::Hex(random()), absl::Hex(random()));
  const int descriptor = open(hidden.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return SystemError("write", beside);
  return std::make_shared<File>(descriptor, beside);
}

absl::StatusOr<std::shared_ptr<File>> File::Scratch(const fs::path& beside) {
  fs::path hidden;
  ASSIGN_OR_RETURN(auto file, CreateHidden(beside, hidden));
  unlink(hidden.c_str());
  file->name_ = absl::StrCat("a temporary file beside ", beside.string());
  return file;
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

}  // namespace quantwire::cli
