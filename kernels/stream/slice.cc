#include "kernels/stream/slice.h"

#include <algorithm>
#include <cstring>

namespace quantwire::kernels {

Slice::Slice(std::span<const Extent> extents, int64_t element_bytes)
    : raw_size_(element_bytes), dense_size_(element_bytes) {
  axes_[0] = {{element_bytes, 0, element_bytes}, 1};
  for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
    Axis& inner = axes_[rank_ - 1];
    if (inner.size == inner.full) {
      const int64_t full = inner.full;
      inner = {{extent->full * full, extent->begin * full, extent->size * full}, inner.stride};
    } else {
      axes_[rank_++] = {*extent, raw_size_};
    }
    raw_size_ *= extent->full;
    dense_size_ *= extent->size;
  }
}

int64_t Slice::DenseBefore(int64_t raw) const {
  if (raw >= raw_size_ || dense_size_ == 0) return dense_size_;
  if (whole()) return raw;
  int64_t dense = 0;
  int64_t inner = dense_size_;
  for (int i = rank_ - 1; i >= 0; --i) {
    const Axis& axis = axes_[i];
    inner /= axis.size;
    const int64_t index = raw / axis.stride - axis.begin;
    dense += std::clamp<int64_t>(index, 0, axis.size) * inner;
    if (index < 0 || index >= axis.size) break;
    raw %= axis.stride;
  }
  return dense;
}

int64_t Slice::RawAt(int64_t dense) const {
  if (dense >= dense_size_) return raw_size_;
  int64_t raw = 0;
  for (int i = 0; i < rank_; ++i) {
    const int64_t outer = Quotient(dense, axes_[i].size);
    raw += (axes_[i].begin + dense - outer * axes_[i].size) * axes_[i].stride;
    dense = outer;
  }
  return raw;
}

int64_t Slice::RunAt(int64_t dense) const {
  return (Quotient(dense, axes_[0].size) + 1) * axes_[0].size - dense;
}

void Slice::Gather(const std::byte* raw, int64_t origin, int64_t dense, int64_t size,
                   std::byte* out) const {
  const int64_t end = dense + size;
  const int64_t run = axes_[0].size;
  while (dense < end) {
    // Runs are evenly spaced until the second axis starts over.
    const int64_t sweep = run * axes_[1].size;
    const int64_t stop = std::min(end, (Quotient(dense, sweep) + 1) * sweep);
    int64_t from = RawAt(dense) - origin;
    for (int64_t length = RunAt(dense); dense < stop; length = run) {
      length = std::min(length, stop - dense);
      std::memcpy(out, raw + from, length);
      out += length;
      dense += length;
      from += length + axes_[1].stride - run;
    }
  }
}

}  // namespace quantwire::kernels
