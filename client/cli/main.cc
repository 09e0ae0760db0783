// The `quantwire` command, and its exit codes.

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "client/cli/command_line.h"
#include "client/cli/interrupt.h"
#include "client/cli/terminal.h"
#include "common/heap.h"

namespace quantwire::cli {
namespace {

enum ExitCode {
  kSuccess = 0,
  kFailure = 1,
  kBadInput = 2,
  kOutputExists = 3,
  kNoService = 4,
  kDrifted = 5
};

ExitCode ExitCodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return kSuccess;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
      return kBadInput;
    case absl::StatusCode::kAlreadyExists:
      return kOutputExists;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return kNoService;
    case absl::StatusCode::kOutOfRange:
      return kDrifted;
    default:
      return kFailure;
  }
}

// The next file to be opened would take a closed stream's number, and be read or written for it.
// What takes it here cannot be written either.
void HoldClosedStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

int Main(int argc, char** argv) {
  HoldClosedStreams();
  KeepBuffersOnTheHeap();
  const std::stop_token stop = CatchInterrupts();
  // gRPC would log what our own message says.
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);

  absl::Status status = RunCommandLine(argc, argv, stop);
  if (status.ok() && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
    ExitIfPipeClosed();
    status = absl::UnknownError("cannot write to standard output");
  }
  if (status.ok()) return kSuccess;
  if (stop.stop_requested()) {
    PrintLine(stderr, "quantwire: interrupted; nothing was written");
    ExitIfInterrupted();
  }
  PrintLine(stderr, "quantwire: " + std::string(status.message()));
  // Docker reserves the other codes of a health check.
  return argc > 1 && std::string(argv[1]) == "health" ? kFailure : ExitCodeOf(status);
}

}  // namespace
}  // namespace quantwire::cli

int main(int argc, char** argv) { return quantwire::cli::Main(argc, argv); }
