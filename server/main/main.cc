// quantwire-server. docs/operations.md describes how to run it.

#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "common/heap.h"
#include "server/core/log.h"
#include "server/core/owned.h"
#include "server/main/flags.h"
#include "server/main/library_logs.h"
#include "server/server.h"

namespace quantwire::server {
namespace {

void TuneProcess() {
  KeepBuffersOnTheHeap();
  // Debian's Abseil otherwise records the order of every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Each connection and each region takes a descriptor.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  std::signal(SIGPIPE, SIG_IGN);
  // A library that aborts has just logged why.
  std::signal(SIGABRT, [](int) { FlushLog(); });  // NOLINT(bugprone-signal-handler): it is safe.
}

// Otherwise the heap keeps the most that it has ever held.
void ReturnFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

// Call it before any thread starts, so that all of them inherit the mask.
OwnedFd CatchStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return OwnedFd(signalfd(-1, &signals, SFD_CLOEXEC));
}

// Returns true at a signal, and false at the end of standard input.
bool AwaitSignal(const OwnedFd& signals, bool watch_stdin) {
  pollfd watched[] = {{signals.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
  for (;;) {
    const int ready = poll(watched, watch_stdin ? 2 : 1, /*timeout=*/5000);
    if (ready == 0) ReturnFreeMemory();
    if (ready <= 0) continue;
    if (watched[0].revents != 0) return true;
    char ignored[256];
    if (read(STDIN_FILENO, ignored, sizeof(ignored)) <= 0) return false;
  }
}

void WarnIfExposed(const Server& server, const Config& config) {
  const bool encrypted = !config.tls_cert.empty();
  const bool authenticated = !config.token_file.empty() || !config.tls_client_ca.empty();
  if ((encrypted && authenticated) || server.exposed_addresses().empty()) return;
  std::string message = "listening beyond loopback";
  if (!encrypted) message += ", without TLS (--tls-cert)";
  if (!authenticated) message += ", open to anyone (--token-file or --tls-client-ca)";
  Log(Level::kWarning, "insecure",
      {{"addresses", server.exposed_addresses()}, {"message", message}});
}

// gRPC closes no connection while a write to it is under way, and a frozen client never lets that
// end.
void ExitSoonRegardless() {
  std::thread([] {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    std::_Exit(0);
  }).detach();
}

int Fail(const absl::Status& status, int exit_code) {
  StartLogging(Level::kError);
  Log(Level::kError, "cannot_start", {{"message", std::string(status.message())}});
  FlushLog();
  return exit_code;
}

int Main(int argc, char** argv) {
  const absl::StatusOr<std::optional<Flags>> parsed = ParseFlags(argc, argv);
  if (!parsed.ok()) return Fail(parsed.status(), 2);
  if (!*parsed) return 0;
  const Flags& flags = **parsed;

  TuneProcess();
  const OwnedFd signals = CatchStopSignals();
  CaptureLibraryLogs();
  const absl::StatusOr<std::unique_ptr<Server>> started = Server::Start(flags.config);
  if (!started.ok()) return Fail(started.status(), 1);
  Server& server = **started;

  StartLogging(flags.log_level);
  WarnIfExposed(server, flags.config);
  Log(Level::kInfo, "listening",
      {{"addresses", server.addresses()},
       {"http", server.http_address()},
       {"version", QUANTWIRE_VERSION},
       {"isa", std::string(server.engine().isa())},
       {"threads", int64_t{server.engine().threads()}}});

  if (AwaitSignal(signals, flags.exit_with_stdin)) {
    Log(Level::kInfo, "draining");
    const int64_t unfinished = server.Drain();
    Log(Level::kInfo, "stopped", {{"unfinished_calls", unfinished}});
  }
  ExitSoonRegardless();
  FlushLog();
  return 0;
}

}  // namespace
}  // namespace quantwire::server

int main(int argc, char** argv) { return quantwire::server::Main(argc, argv); }
