#include "client/cli/interrupt.h"

#include <atomic>
#include <csignal>
#include <thread>

namespace quantwire::cli {
namespace {

std::atomic<int> caught = 0;

void Mask(int how, int number) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, number);
  pthread_sigmask(how, &signals, nullptr);
}

void DieOf(int number) {
  Mask(SIG_UNBLOCK, number);
  std::raise(number);
}

}  // namespace

std::stop_token CatchInterrupts() {
  // A write past `ulimit -f` then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  Mask(SIG_BLOCK, SIGPIPE);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    // What nohup has us ignore stays ignored.
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const std::stop_source stop;
  std::thread([signals, stop = stop]() mutable {
    int number = 0;
    sigwait(&signals, &number);
    caught = number;
    stop.request_stop();
    sigwait(&signals, &number);
    DieOf(number);
  }).detach();
  return stop.get_token();
}

void ExitIfInterrupted() {
  if (caught != 0) DieOf(caught);
}

void ExitIfPipeClosed() { Mask(SIG_UNBLOCK, SIGPIPE); }

}  // namespace quantwire::cli
