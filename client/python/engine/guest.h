// What it takes to work inside someone else's Python process: its lock, its signals, its forks and
// its floating-point mode.

#pragma once

#include <nanobind/nanobind.h>
#include <sys/types.h>

#include <atomic>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/engine.h"

namespace quantwire::python {

namespace nb = nanobind;

// The kernels' engine, which can be closed. In the forked child of a process that has used several
// threads, a new one has one thread, and an inherited one may only be dropped.
class Engine {
 public:
  explicit Engine(std::optional<int> threads);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const kernels::Engine& get() const { return *engine_; }

  // Ends running jobs at their next step, and refuses new ones.
  void Close() { closed_ = true; }
  bool is_closed() const { return closed_; }

  // Calls `step` until it returns false. Unless the job is tiny, other Python threads run
  // meanwhile, so `step` must touch no Python object. Throws what a signal's handler raises, or the
  // client's error once this is closed or `deadline` has passed. That is a Deadline or None.
  void Run(nb::handle deadline, bool tiny, absl::FunctionRef<bool()> step) const;

 private:
  std::unique_ptr<kernels::Engine> engine_;
  pid_t owner_;
  std::atomic<bool> closed_ = false;
};

// oneTBB's exit handler can wait for ever in such a child, so this makes the child end just before
// it. By then Python has shut down, and libraries loaded after this call have run their handlers.
void LetForkedChildrenExit();

// Calls `use` with the bytes of a C-contiguous array, or of each one that an iterator gives.
void ForEachPiece(nb::handle input, absl::FunctionRef<void(kernels::Bytes)> use);

}  // namespace quantwire::python
