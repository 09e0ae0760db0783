#include "client/files/pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/files/sources.h"

namespace quantwire::files {

bool IsPipe(const std::filesystem::path& path) {
  std::error_code ignored;
  return path == kStandardStream || std::filesystem::is_fifo(path, ignored);
}

absl::StatusOr<std::shared_ptr<Pipe>> Pipe::Open(const std::filesystem::path& path,
                                                 const std::stop_token& stop) {
  const bool standard = path == kStandardStream;
  const std::string name = standard ? "standard input" : path.string();
  // No inherited descriptor closes on exec. gRPC may take a free 0 even before main.
  if (standard && fcntl(STDIN_FILENO, F_GETFD) != 0) {
    return absl::InvalidArgumentError("standard input is closed; pipe the bytes in");
  }
  if (standard && isatty(STDIN_FILENO) != 0) {
    return absl::InvalidArgumentError("standard input is a terminal; pipe the bytes in");
  }
  // Opening a named pipe would otherwise wait for a writer, beyond the reach of `stop`.
  const int descriptor = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError("read", name);
  // With the usual 64 KiB, the writer would rest whenever this process converts. It may be refused.
  fcntl(descriptor, F_SETPIPE_SZ, 1 << 20);
  return std::make_shared<Pipe>(descriptor, name, stop);
}

absl::StatusOr<int64_t> Pipe::Read(MutableBytes into) {
  constexpr int kMillisecondsBetweenLooks = 50;
  int64_t done = 0;
  while (done < std::ssize(into)) {
    RETURN_IF_ERROR(CheckRunning(stop_));
    pollfd event{.fd = descriptor_, .events = POLLIN, .revents = 0};
    if (poll(&event, 1, kMillisecondsBetweenLooks) <= 0) continue;
    const ssize_t count = read(descriptor_, &into[done], into.size() - done);
    if (count == 0) break;
    if (count < 0 && errno != EAGAIN) return SystemError("read", name());
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

absl::StatusOr<int64_t> Pipe::Drain(const Sink& sink, int64_t most) {
  std::vector<std::byte> buffer(256 << 10);
  for (int64_t total = 0;;) {
    ASSIGN_OR_RETURN(const int64_t count, Read(buffer));
    RETURN_IF_ERROR(sink(Bytes(buffer).first(count)));
    total += count;
    if (count < std::ssize(buffer) || total >= most) return total;
  }
}

Source PipeSource(std::shared_ptr<Pipe> pipe, int64_t size, std::string expected) {
  // A pipe may never end.
  static constexpr int64_t kMostCounted = int64_t{1} << 30;
  const auto read = [pipe = std::move(pipe), size, expected = std::move(expected)](
                        int64_t offset, MutableBytes into) -> absl::Status {
    ASSIGN_OR_RETURN(const int64_t count, pipe->Read(into));
    int64_t excess = 0;
    if (offset + count == size) {
      ASSIGN_OR_RETURN(excess, pipe->Drain([](Bytes) { return absl::OkStatus(); }, kMostCounted));
    }
    if (count == std::ssize(into) && excess == 0) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", excess >= kMostCounted ? "at least " : "", offset + count + excess,
                     " bytes, but ", expected));
  };
  return {.size = size, .read = read, .once = true};
}

absl::StatusOr<Source> Spooled(Source source, const std::filesystem::path& scratch) {
  if (!source.once) return source;
  ASSIGN_OR_RETURN(const auto spool, File::Scratch(scratch));
  const auto read = [spool, read = std::move(source.read)](int64_t offset, MutableBytes into) {
    const int64_t held = std::min(spool->size() - offset, std::ssize(into));
    RETURN_IF_ERROR(spool->Read(offset, into.first(held)));
    const MutableBytes rest = into.subspan(held);
    if (rest.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(read(offset + held, rest));
    return spool->Append(rest);
  };
  return Source{.size = source.size, .read = read};
}

}  // namespace quantwire::files
