// Between a value per group and a value per element: spreading parameters, and folding ranges.

#pragma once

#include <cstdint>

#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

static_assert(kLanes <= kSpreadSlack);

// Calls body(vectors) with the number of vectors that cover `count` elements. For the usual small
// blocks that is a constant, so that they need no inner loop.
template <class Body>
void WithVectorsFor(int64_t count, Body body) {
  const int64_t vectors = (count + kLanes - 1) / kLanes;
  if (vectors == 1) return body(1);
  if (vectors == 2) return body(2);
  if (vectors == 4) return body(4);
  if (vectors == 8) return body(8);
  body(vectors);
}

[[gnu::flatten]] inline void Spread(const void* values, int64_t block, int64_t phase, int64_t count,
                                    void* out) {
  if (block == 1) {
    __builtin_memcpy(out, values, count * sizeof(uint32_t));
    return;
  }
  // Each group's last store may overrun it. The next group's first mends that.
  const auto fill = [&](int64_t group, int64_t from, int64_t length) {
    const Words value = SplatWord(Load<uint32_t>(At<uint32_t>(values, group)));
    Store(At<uint32_t>(out, from), value);
    for (int64_t i = kLanes; i < length; i += kLanes) Store(At<uint32_t>(out, from + i), value);
  };
  int64_t done = block - phase < count ? block - phase : count;
  fill(0, 0, done);
  int64_t group = 1;
  WithVectorsFor(block, [&](int64_t vectors) {
    for (; done + block <= count; done += block) fill(group++, done, vectors * kLanes);
  });
  if (done < count) fill(group, done, count - done);
}

// The smallest and largest value of each lane.
struct Range {
  Floats min = Splat(kInfinity);
  Floats max = Splat(-kInfinity);

  // Passes over NaN.
  void Add(Floats x) {
    min = Min(x, min);
    max = Max(x, max);
  }
};

// The largest magnitude in a group's range, which is 0 if it has no values.
inline float MagnitudeOf(float min, float max) {
  const float larger = -min < max ? max : -min;
  return larger > 0 ? larger : 0;
}

// Lane i of the result is the range over all lanes of ranges[i]. Folding them together costs a
// fraction of folding each by itself.
template <int kCount = kLanes>
Range FoldEach(const Range* ranges) {
  if constexpr (kCount == 1) {
    // GCC would copy a whole Range in 16-byte pieces, which stalls the wider loads that follow.
    return {ranges->min, ranges->max};
  } else {
    const Range a = FoldEach<kCount / 2>(ranges);
    const Range b = FoldEach<kCount / 2>(ranges + kCount / 2);
    return {Min(Lefts<kCount>(a.min, b.min), Rights<kCount>(a.min, b.min)),
            Max(Lefts<kCount>(a.max, b.max), Rights<kCount>(a.max, b.max))};
  }
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
