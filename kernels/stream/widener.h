// A slice may cut the bytes or blocks of a packed format. So it is taken of the *wide* tensor,
// which has a byte for each code, or a float32 where blocks hold their own scales. That tensor is
// never made: only the parts that are asked for are widened.

#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/formats/format.h"
#include "kernels/plan/side.h"
#include "kernels/stream/slice.h"

namespace quantwire::kernels {

class Widener {
 public:
  Widener(const Loops& loops, const Side& source);

  const Format& wide() const { return wide_; }

  // The wide bytes of the whole units in this many packed ones.
  int64_t WideBefore(int64_t packed) const { return wide_.BytesOf(packed_->ElementsIn(packed)); }
  // Where the unit starts that holds this wide byte.
  int64_t PackedAt(int64_t wide) const {
    return packed_->BytesOf(wide_.ElementsIn(wide) & -packed_->unit_elements);
  }

  // As Slice::Gather, out of packed bytes that start at `origin`.
  void Gather(const Slice& slice, const std::byte* packed, int64_t origin, int64_t dense,
              int64_t size, std::byte* out) const;

 private:
  const Loops* loops_;
  const Format* packed_;
  Packing packing_;
  Format wide_;
};

}  // namespace quantwire::kernels
