#include "client/cpp/src/buffers.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/map_region.h"
#include "common/status_macros.h"

namespace quantwire::internal {

absl::StatusOr<Buffer> Allocate(int64_t size) {
  // Faulting in small pages takes longer than filling them.
  const bool huge = size >= int64_t{2 * kHugePage};
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : 64, std::max<int64_t>(size, 1)) != 0) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", size, " bytes"));
  }
  if (huge) madvise(memory, size, MADV_HUGEPAGE);
  return Buffer{.data = {static_cast<std::byte*>(memory), static_cast<size_t>(size)},
                .owner = {memory, std::free}};
}

absl::StatusOr<Buffer> BufferPool::Take(int64_t size) {
  // The heap keeps such small ones at hand itself.
  constexpr int64_t kSmall = 64 << 10;
  if (size <= kSmall || size > buffer_size_) return Allocate(size);
  Buffer whole;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    whole = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!whole.owner) {
    ASSIGN_OR_RETURN(whole, Allocate(buffer_size_));
  }
  const auto give_back = [this, whole](void*) {
    const std::scoped_lock lock(mutex_);
    if (idle_.size() < kMaxIdle) idle_.push_back(whole);
  };
  return Buffer{.data = whole.data.first(size), .owner = {whole.data.data(), give_back}};
}

}  // namespace quantwire::internal
