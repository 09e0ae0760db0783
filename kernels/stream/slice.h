// Picks a slice's bytes out of a tensor's. "Raw" offsets count the tensor's bytes, and "dense" ones
// the slice's.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/plan/grid.h"

namespace quantwire::kernels {

class Slice {
 public:
  Slice() = default;
  Slice(std::span<const Extent> extents, int64_t element_bytes);

  int64_t dense_size() const { return dense_size_; }
  bool whole() const { return raw_size_ == dense_size_; }

  // How many of the slice's bytes lie before a raw offset.
  int64_t DenseBefore(int64_t raw) const;
  // Where one of the slice's bytes lies; for the slice's end, the tensor's.
  int64_t RawAt(int64_t dense) const;
  // How many bytes from one of the slice's on lie together.
  int64_t RunAt(int64_t dense) const;

  // Copies `size` of the slice's bytes from `dense` on, out of raw bytes that start at `origin`.
  void Gather(const std::byte* raw, int64_t origin, int64_t dense, int64_t size,
              std::byte* out) const;

 private:
  struct Axis : Extent {
    int64_t stride = 1;  // in raw bytes
  };

  // Innermost first, and that one in bytes.
  std::array<Axis, kMaxRank + 1> axes_{};
  int rank_ = 1;
  int64_t raw_size_ = 0;
  int64_t dense_size_ = 0;
};

}  // namespace quantwire::kernels
