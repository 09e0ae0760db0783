#include "client/python/engine/guest.h"

#include <unistd.h>

#include <cfenv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "client/python/engine/values.h"
#include "common/embedded_engine.h"

namespace quantwire::python {
namespace {

// Taking the lock back can cost 5 ms where another thread has it.
constexpr std::chrono::milliseconds kBetweenChecks{40};

// The process in which an engine of several threads was first made. The GIL guards it.
pid_t pool_owner = 0;

// oneTBB's threads do not survive a fork, and a lock that one of them held stays held.
bool IsPoolLost() { return pool_owner != 0 && pool_owner != getpid(); }

class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;

  ~GilReleased() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // An exiting Python before 3.14 ends a daemon thread by unwinding it, which would abort here.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

// numpy rounds as the host has set it, when it turns a piece of integers into floats.
class DefaultRounding {
 public:
  DefaultRounding() {
    std::fegetenv(&hosts_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultRounding(const DefaultRounding&) = delete;
  DefaultRounding& operator=(const DefaultRounding&) = delete;
  ~DefaultRounding() { std::fesetenv(&hosts_); }

 private:
  std::fenv_t hosts_{};
};

}  // namespace

Engine::Engine(std::optional<int> threads)
    : engine_(std::make_unique<kernels::Engine>(
          ValueOf(CreateEmbeddedEngine(IsPoolLost() ? 1 : threads)))),
      owner_(getpid()) {
  if (engine_->threads() > 1) pool_owner = owner_;
}

Engine::~Engine() {
  // One that a child has inherited cannot be taken apart.
  if (getpid() != owner_) std::ignore = engine_.release();
}

void Engine::Run(nb::handle deadline, bool tiny, absl::FunctionRef<bool()> step) const {
  for (;;) {
    if (closed_) Check(absl::CancelledError("the client is closed"));
    if (!deadline.is_none()) deadline.attr("left")();
    if (tiny) {
      while (step()) continue;
      return;
    }
    {
      const GilReleased released;
      const auto next_check = std::chrono::steady_clock::now() + kBetweenChecks;
      do {
        if (!step()) return;
      } while (std::chrono::steady_clock::now() < next_check);
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

void LetForkedChildrenExit() {
  on_exit(
      [](int status, void* /*unused*/) {
        if (!IsPoolLost()) return;
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

void ForEachPiece(nb::handle input, absl::FunctionRef<void(kernels::Bytes)> use) {
  if (PyIter_Check(input.ptr()) == 0) {
    use(Buffer(input, PyBUF_SIMPLE).bytes());
    return;
  }
  const DefaultRounding rounding;
  for (const nb::handle piece : input) use(Buffer(piece, PyBUF_SIMPLE).bytes());
}

}  // namespace quantwire::python
