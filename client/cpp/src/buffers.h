// The client's own memory for results and for data on its way.

#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "quantwire/client.h"

namespace quantwire::internal {

// Heap memory, aligned for any type.
absl::StatusOr<Buffer> Allocate(int64_t size);

// Keeps a few buffers from call to call, since faulting a new one in takes longer than filling it.
class BufferPool {
 public:
  explicit BufferPool(int64_t buffer_size) : buffer_size_(buffer_size) { idle_.reserve(kMaxIdle); }

  // The buffer must not outlive the pool. Any thread may call this.
  absl::StatusOr<Buffer> Take(int64_t size);

 private:
  static constexpr size_t kMaxIdle = 16;

  const int64_t buffer_size_;
  std::mutex mutex_;
  std::vector<Buffer> idle_;
};

}  // namespace quantwire::internal
