// The smallest and largest finite value of each row or column. `Source` is a type of float: its
// Load gives a vector of them as float32.
//
// Each loop first takes all values to be finite, and keeps their sum, which is finite only if they
// are. Where it is not, the loop goes over that part again with care.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/isa/groups.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

inline void Include(float low, float high, float& min, float& max) {
  min = low < min ? low : min;
  max = high > max ? high : max;
}

// For rows shorter than a vector. Value (row, column) goes to min[place(row, column)].
template <class Source, class Place>
void RangeOneByOne(const Matrix& matrix, float* min, float* max, Place place) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t column = 0; column < matrix.columns; ++column) {
      const float x = Source::LoadOne(matrix.in, row * matrix.columns + column);
      const int64_t at = place(row, column);
      if (__builtin_isfinite(x) != 0) Include(x, x, min[at], max[at]);
    }
  }
}

// The range of one row of `vectors`, of which the last may overlap the one before it.
template <class Source>
Range RangeOfRow(const void* in, int64_t start, int64_t columns, int64_t vectors, Fetcher& fetcher,
                 Floats& sum) {
  const Floats last = Source::Load(in, start + columns - kLanes);
  Range range{last, last};
  Floats row_sum = last;
  const int64_t end = (vectors - 1) * kLanes;
  int64_t i = 0;
  for (; i + kBatch <= end; i += kBatch) {
    fetcher.Pass<kBatch>();
    Floats x[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) x[k] = Source::Load(in, start + i + k * kLanes);
    range.min = Min(Min(Min(x[0], x[1]), Min(x[2], x[3])), range.min);
    range.max = Max(Max(Max(x[0], x[1]), Max(x[2], x[3])), range.max);
    row_sum += (x[0] + x[1]) + (x[2] + x[3]);
  }
  for (int64_t k = 0; k < kBatch && i + k <= end; k += kLanes) {
    if (k % 16 == 0) fetcher.Pass<16>();
    if (i + k == end) break;
    const Floats x = Source::Load(in, start + i + k);
    range.Add(x);
    row_sum += x;
  }
  sum += row_sum;
  return range;
}

template <class Source>
[[gnu::noinline]] void CarefulRanges(const void* in, int64_t first, int64_t rows, int64_t columns,
                                     Range* ranges) {
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t start = (first + row) * columns;
    Range range;
    for (int64_t i = 0; i < columns; i += kLanes) {
      range.Add(
          FiniteOrNan(Source::Load(in, start + (i + kLanes < columns ? i : columns - kLanes))));
    }
    ranges[row] = range;
  }
}

template <class Source>
[[gnu::flatten, gnu::noinline]] bool RangeOfRows(const Matrix& matrix, float* min, float* max) {
  const void* const in = matrix.in;
  const int64_t rows = matrix.rows;
  const int64_t columns = matrix.columns;
  if (columns < kLanes) {
    RangeOneByOne<Source>(matrix, min, max, [](int64_t row, int64_t) { return row; });
    return false;
  }
  bool finite = true;
  Fetcher fetcher(matrix.prefetch);
  Range ranges[kLanes];
  WithVectorsFor(columns, [&](int64_t vectors) {
    for (int64_t first = 0; first < rows; first += kLanes) {
      const int64_t count = rows - first < kLanes ? rows - first : kLanes;
      Floats sum{};
#pragma GCC unroll 1
      for (int64_t row = 0; row < count; ++row) {
        ranges[row] =
            RangeOfRow<Source>(in, (first + row) * columns, columns, vectors, fetcher, sum);
      }
      if (!AreFinite(sum)) [[unlikely]] {
        finite = false;
        CarefulRanges<Source>(in, first, count, columns, ranges);
      }
      const Range folded = FoldEach(ranges);
      if (count == kLanes) {
        Store(min + first, Min(folded.min, LoadFloats(min, first)));
        Store(max + first, Max(folded.max, LoadFloats(max, first)));
        continue;
      }
      for (int64_t row = 0; row < count; ++row) {
        Include(Load<float>(At<float>(&folded.min, row)), Load<float>(At<float>(&folded.max, row)),
                min[first + row], max[first + row]);
      }
    }
  });
  return finite;
}

// Lane i of the result is the greatest of the 32-bit lanes of rows[i], or of each of their halves.
template <class Bits, int kCount = kLanes>
Bits FoldGreatest(const Bits* rows) {
  if constexpr (kCount == 1) {
    return *rows;
  } else {
    const auto a = As<Floats>(FoldGreatest<Bits, kCount / 2>(rows));
    const auto b = As<Floats>(FoldGreatest<Bits, kCount / 2>(rows + kCount / 2));
    return Greatest(As<Bits>(Lefts<kCount>(a, b)), As<Bits>(Rights<kCount>(a, b)));
  }
}

// Magnitudes are in the order of their bits, with infinity and NaN last, so this compares values of
// any width as they are stored.
template <class Source>
[[gnu::flatten]] bool MagnitudesOfRows(const Matrix& matrix, float* min, float* max) {
  using Bits = std::conditional_t<Source::kSize == 4, Words, Uint16s>;
  constexpr uint32_t kMagnitude = Source::kSize == 4 ? 0x7fffffff : 0x7fff7fff;
  constexpr int64_t kVectorBytes = sizeof(Words);
  const int64_t row_bytes = matrix.columns * Source::kSize;
  if (row_bytes % kVectorBytes != 0) return RangeOfRows<Source>(matrix, min, max);
  const int64_t rows = matrix.rows;
  const auto* const in = static_cast<const uint8_t*>(matrix.in);
  const auto at = [](const uint8_t* from, int64_t k) {
    return As<Bits>(Load<Words>(from + k * kVectorBytes) & kMagnitude);
  };
  constexpr int64_t kPerVector = kVectorBytes / Source::kSize;
  Fetcher fetcher(matrix.prefetch);
  Words largest{};
  WithVectorsFor(row_bytes / 4, [&](int64_t vectors) {
    for (int64_t first = 0; first < rows; first += kLanes) {
      const int64_t count = rows - first < kLanes ? rows - first : kLanes;
      Bits of_row[kLanes];
      for (int64_t row = 0; row < kLanes; ++row) {
        Bits bits{};
        const uint8_t* from = in + (first + row) * row_bytes;
        int64_t left = row < count ? vectors : 0;
        for (; left >= 4; left -= 4, from += 4 * kVectorBytes) {
          fetcher.Pass<4 * kPerVector, 64 / Source::kSize>();
          bits = Greatest(
              Greatest(Greatest(at(from, 0), at(from, 1)), Greatest(at(from, 2), at(from, 3))),
              bits);
        }
        for (int64_t k = 0; k < left; ++k) {
          if (k * kPerVector % 16 == 0) fetcher.Pass<(kPerVector > 16 ? kPerVector : 16), 64>();
          bits = Greatest(at(from, k), bits);
        }
        of_row[row] = bits;
      }
      const Floats found = Source::GreatestOf(As<Words>(FoldGreatest(of_row)));
      largest = Greatest(largest, As<Words>(found));
      // Those that are not finite count as nothing, and are measured again below.
      const Floats finite = FiniteOrNan(found);
      if (count == kLanes) {
        Store(max + first, Max(finite, LoadFloats(max, first)));
        continue;
      }
      for (int64_t row = 0; row < count; ++row) {
        const auto x = Load<float>(At<float>(&finite, row));
        max[first + row] = x > max[first + row] ? x : max[first + row];
      }
    }
  });
  return AreFinite(As<Floats>(largest)) || RangeOfRows<Source>(matrix, min, max);
}

template <class Source>
[[gnu::flatten]] bool RangeOfColumns(const Matrix& matrix, float* min, float* max) {
  const void* const in = matrix.in;
  const int64_t columns = matrix.columns;
  if (columns < kLanes) {
    RangeOneByOne<Source>(matrix, min, max, [](int64_t, int64_t column) { return column; });
    return false;
  }
  Floats sum{};
  const auto widen = [&]<int64_t kRows>(int64_t first) {
    // Each row fetches for itself, as they are read side by side.
    const int64_t stride = kRows * columns * Source::kSize;
    const int64_t ahead = stride > kPrefetchDistance ? stride : kPrefetchDistance;
    for (int64_t next = 0; next < columns; next += kLanes) {
      const int64_t i = next + kLanes < columns ? next : columns - kLanes;
      Range range{LoadFloats(min, i), LoadFloats(max, i)};
      Floats part{};
      for (int64_t row = first; row < first + kRows; ++row) {
        if (next % 16 == 0) Fetch(in, (row * columns + i) * Source::kSize + ahead);
        const Floats x = Source::Load(in, row * columns + i);
        range.Add(FiniteOrNan(x));
        part = row == first ? x : part + x;
      }
      sum += part;
      Store(min + i, range.min);
      Store(max + i, range.max);
    }
  };
  // A few rows at a time, so that memory is read nearly in order.
  int64_t row = 0;
  for (; row + 4 <= matrix.rows; row += 4) widen.template operator()<4>(row);
  for (; row < matrix.rows; ++row) widen.template operator()<1>(row);
  return AreFinite(sum);
}

template <class Source>
[[gnu::flatten]] void CountNonFinite(const Run& run, Tally& tally) {
  Counts counts;
  for (int64_t i = 0; i < run.count; i += kLanes) {
    const Floats x = Source::Load(run.in, i);
    counts.low = CountIf(Equal(x, Splat(-kInfinity)), counts.low);
    counts.high = CountIf(Equal(x, Splat(kInfinity)), counts.high);
    counts.nan = CountIf(IsNan(x), counts.nan);
  }
  counts.AddTo(tally);
}

template <class Source>
inline constexpr RangeLoops kRangeLoops = {RangeOfRows<Source>, RangeOfColumns<Source>,
                                           MagnitudesOfRows<Source>, CountNonFinite<Source>};

}  // namespace quantwire::kernels::QUANTWIRE_ISA
