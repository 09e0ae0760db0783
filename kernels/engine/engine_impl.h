// The engine from the inside: its loops, and splitting work among its threads.

#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "kernels/isa/loops.h"
#include "quantwire/kernels/engine.h"

namespace quantwire::kernels {

class Engine::Impl {
 public:
  Impl(std::string_view isa, const Loops& loops, int threads);
  ~Impl();

  std::string_view isa() const { return isa_; }
  const Loops& loops() const { return *loops_; }
  int threads() const { return threads_; }

  // Whether it pays to write this much output around the cache, while reading this much input.
  bool Streams(int64_t input_bytes, int64_t output_bytes) const;

  // Work is counted in elements times their `Format::cost`.

  // How many pieces this much work is worth splitting into.
  int64_t PiecesFor(int64_t work) const;
  // The most elements of this cost that one step takes, so that its caller can stop in good time.
  int64_t ElementsPerStep(int64_t cost) const;

  // Calls work(i) for each i below `pieces`, and waits. A single piece runs on the calling thread.
  void ForEachPiece(int64_t pieces, absl::FunctionRef<void(int64_t)> work) const;

  // Calls work(from, to) for pieces of [first, end), cut at multiples of `multiple` from `first`.
  void Split(int64_t first, int64_t end, int64_t multiple, int64_t cost,
             absl::FunctionRef<void(int64_t, int64_t)> work) const;

 private:
  struct Pool;

  std::string_view isa_;
  const Loops* loops_;
  int threads_;
  bool slow_streaming_;
  std::unique_ptr<Pool> pool_;  // null for one thread, which thus works in a forked child too
};

}  // namespace quantwire::kernels
