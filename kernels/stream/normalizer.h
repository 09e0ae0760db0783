// The stage that follows decoding: (x - mean) / std, and then each vector to unit length.
//
// It holds no vector. One that a tile cuts is read whole from the source, which must therefore
// have all that the plan's Reach asks for.

#pragma once

#include <cstdint>

#include "kernels/isa/loops.h"
#include "kernels/stream/parameter_feed.h"

namespace quantwire::kernels {

struct Source;

class Normalizer {
 public:
  // The source must outlive this.
  explicit Normalizer(const Source& source) : source_(&source) {}

  // Takes the decoded float32 values of a tile of up to kTile elements from `position` on. What it
  // returns is padded with NaN, and lasts until the next call.
  const float* Apply(const void* decoded, int64_t position, int64_t count);

 private:
  // Returns `values` if there is no mean or std, and otherwise `out`.
  const void* Standardize(const void* values, int64_t position, int64_t count, float* out) const;
  void BringToUnitLength(const void* values, int64_t position, int64_t count);
  // Of the vector that starts here.
  const SquareSums& ReadSums(int64_t start);

  const Source* source_;
  int64_t summed_start_ = -1;
  SquareSums sums_;
  alignas(64) float normalized_[kTile];
};

}  // namespace quantwire::kernels
