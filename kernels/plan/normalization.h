// What is done to a source's values before they are observed or encoded, validated and resolved.

#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/plan/grid.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

// The most values of a vector that is brought to unit length.
inline constexpr int64_t kMaxVectorLength = 65'536;

// An element of a unit vector depends on the whole vector. This says how far that widens the input
// that a range of elements needs. Without unit length it widens nothing.
struct Reach {
  int64_t vector = 0;  // the length of one, or 0
  int64_t unit = 1;    // the input can be read from multiples of this power of two
  int64_t elements = 0;

  // The elements from `position` on need the input from here on.
  int64_t From(int64_t position) const {
    return vector == 0 || position == elements ? position : Covered(position) & -unit;
  }
  // Those before `end` need the input before this.
  int64_t To(int64_t end) const {
    return vector == 0 ? end : std::min(elements, (Covered(end + vector - 1) + unit - 1) & -unit);
  }
  // The input before `available` is enough for the elements before this.
  int64_t Covered(int64_t available) const {
    return vector == 0 ? available : Quotient(available, vector) * vector;
  }
  // The most elements that From and To add to a range.
  int64_t most() const { return vector == 0 ? 0 : 2 * (vector + unit); }
};

struct NormalizationPlan {
  bool active = false;
  // Both empty, or equally long. Each pair stands for `run` elements, and after the last pair comes
  // the first again.
  std::vector<float> mean{};
  std::vector<float> std{};
  int64_t run = 1;
  Reach reach{};

  // The request's arrays, which are no longer than these, are held beside them for a while.
  int64_t MemoryBound() const { return 4 * std::ssize(mean) * int64_t{sizeof(float)}; }
};

// `shape` is that of the slice, and `unit` as in Reach.
absl::StatusOr<NormalizationPlan> PlanNormalization(const Normalization& given,
                                                    const std::vector<int64_t>& shape, int64_t unit,
                                                    const Limits& limits);

}  // namespace quantwire::kernels
