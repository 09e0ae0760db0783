// Between a value per group and a value per element: spreading parameters, and finding ranges.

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
    return {Min(Evens(a.min, b.min), Odds(a.min, b.min)),
            Max(Evens(a.max, b.max), Odds(a.max, b.max))};
  }
}

inline void WidenToValue(const void* in, int64_t index, float& min, float& max) {
  const auto x = Load<float>(At<float>(in, index));
  if (__builtin_isfinite(x) == 0) return;
  min = x < min ? x : min;
  max = x > max ? x : max;
}

inline void WidenToRange(const Range& range, float* min, float* max) {
  Store(min, Min(range.min, Load<Floats>(min)));
  Store(max, Max(range.max, Load<Floats>(max)));
}

// Calls body(index, fetch) for the `vectors` that cover [0, count), which is at least one vector
// long. The last may overlap the one before it. `fetch` is set about once for each cache line.
template <class Body>
void CoverWithVectors(int64_t count, int64_t vectors, Body body) {
  const int64_t last = (vectors - 1) * kLanes;
  int64_t i = 0;
  for (; i + kBatch <= last; i += kBatch) {
    for (int64_t k = 0; k < kBatch; k += kLanes) body(i + k, k % 16 == 0);
  }
  for (int64_t k = 0; k < kBatch - kLanes && i + k < last; k += kLanes) body(i + k, k % 16 == 0);
  body(count - kLanes, last % 16 == 0);
}

// Ranges come straight from memory, so their loops fetch ahead of themselves.
inline Floats LoadFinite(const void* in, int64_t index, bool fetch, int64_t stride = 0) {
  if (fetch) Fetch(At<float>(in, index), stride > kPrefetchDistance ? stride : kPrefetchDistance);
  return FiniteOrNan(LoadFloats(in, index));
}

[[gnu::flatten]] inline void RangeOfRows(const void* in, int64_t rows, int64_t columns, float* min,
                                         float* max) {
  if (columns < kLanes) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) WidenToValue(in, row * columns + i, min[row], max[row]);
    }
    return;
  }
  Range ranges[kLanes];
  for (int64_t first = 0; first < rows; first += kLanes) {
    const int64_t count = rows - first < kLanes ? rows - first : kLanes;
    WithVectorsFor(columns, [&](int64_t vectors) {
      for (int64_t row = 0; row < count; ++row) {
        Range range;
        const int64_t start = (first + row) * columns;
        CoverWithVectors(columns, vectors, [&](int64_t i, bool fetch) {
          range.Add(LoadFinite(in, start + i, fetch));
        });
        ranges[row] = range;
      }
    });
    const Range folded = FoldEach(ranges);
    if (count == kLanes) {
      WidenToRange(folded, min + first, max + first);
      continue;
    }
    for (int64_t row = 0; row < count; ++row) {
      WidenToValue(&folded.min, row, min[first + row], max[first + row]);
      WidenToValue(&folded.max, row, min[first + row], max[first + row]);
    }
  }
}

[[gnu::flatten]] inline void RangeOfColumns(const void* in, int64_t rows, int64_t columns,
                                            float* min, float* max) {
  if (columns < kLanes) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) WidenToValue(in, row * columns + i, min[i], max[i]);
    }
    return;
  }
  // A few rows at a time, so that memory is read nearly in order.
  constexpr int64_t kRows = 4;
  const auto widen = [&](int64_t first, int64_t count) {
    const int64_t stride = count * columns * int64_t{sizeof(float)};
    CoverWithVectors(columns, (columns + kLanes - 1) / kLanes, [&](int64_t i, bool fetch) {
      Range range{Load<Floats>(min + i), Load<Floats>(max + i)};
      for (int64_t row = first; row < first + count; ++row) {
        range.Add(LoadFinite(in, row * columns + i, fetch, stride));
      }
      Store(min + i, range.min);
      Store(max + i, range.max);
    });
  };
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) widen(row, kRows);
  for (; row < rows; ++row) widen(row, 1);
}

[[gnu::flatten]] inline void CountNonFinite(const Run& run, Tally& tally) {
  // A sum is finite only if all its terms are.
  Floats sums[kVectors] = {};
  for (int64_t i = 0; i < run.count; i += 2 * kBatch) {
    for (int64_t k = 0; k < kVectors; ++k) {
      sums[k] += LoadFloats(run.in, i + k * kLanes) + LoadFloats(run.in, i + kBatch + k * kLanes);
    }
  }
  for (Floats& sum : sums) sum = FiniteOrNan(sum);
  if (!AnyNan(sums)) return;

  Counts counts;
  for (int64_t i = 0; i < run.count; i += kLanes) {
    const Floats x = LoadFloats(run.in, i);
    counts.low = CountIf(Equal(x, Splat(-kInfinity)), counts.low);
    counts.high = CountIf(Equal(x, Splat(kInfinity)), counts.high);
    counts.nan = CountIf(IsNan(x), counts.nan);
  }
  counts.AddTo(tally);
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
