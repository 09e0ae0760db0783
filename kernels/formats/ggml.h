// ggml's blocks of 32, which hold their own scales: a float16 step, for some a
// float16 minimum, for some a word of fifth bits, and 32 codes.

#pragma once

#include <cstdint>

#include "kernels/formats/format.h"
#include "kernels/formats/search/encoder.h"
#include "kernels/isa/groups.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/packing.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

inline constexpr int64_t kGgmlBlock = 32;

template <int kCodeBits, bool kStoresMin>
struct GgmlLayout {
  static constexpr int kBits = kCodeBits;
  static constexpr bool kHasMin = kStoresMin;
  static constexpr int64_t kHeaderBytes = kHasMin ? 4 : 2;
  static constexpr int64_t kBytes = kHeaderBytes + int64_t{4} * kBits;
  static constexpr float kLowest = kBits == 8 ? -127 : 0;
  static constexpr float kHighest = kBits == 8 ? 127 : (1 << kBits) - 1;
  static constexpr float kZero = kBits == 8 || kHasMin ? 0 : 1 << (kBits - 1);

  using Sixteen = uint8_t __attribute__((vector_size(16)));
  using TwoEights = uint64_t __attribute__((vector_size(16)));

  // A vector of bytes. One that is longer than a block holds it twice.
  template <class Vector = Words>
  static Vector UpToABlock(const uint8_t* from) {
    if constexpr (sizeof(Vector) > kGgmlBlock) {
      using FourEights = uint64_t __attribute__((vector_size(kGgmlBlock)));
      const auto block = Load<FourEights>(from);
      return As<Vector>(__builtin_shufflevector(block, block, 0, 1, 2, 3, 0, 1, 2, 3));
    } else {
      return Load<Vector>(from);
    }
  }

  // From a byte a code.
  static void Pack(const uint8_t* codes, uint8_t* out) {
    if constexpr (kBits == 8) {
      __builtin_memcpy(out, codes, kGgmlBlock);
      return;
    }
    if constexpr (kBits == 5) {
      uint32_t fifths = 0;
      for (int64_t i = 0; i < kGgmlBlock; i += kBatch) {
        fifths |= TopBits(UpToABlock(codes + i) << 3) << i;
      }
      Store(out, fifths);
      out += sizeof fifths;
    }
    Store(out, (Load<TwoEights>(codes) & 15 * kByteOnes) |
                   (Load<TwoEights>(codes + 16) & 15 * kByteOnes) << 4);
  }

  // To a byte a code.
  static void Unpack(const uint8_t* in, uint8_t* codes) {
    if constexpr (kBits == 8) {
      __builtin_memcpy(codes, in, kGgmlBlock);
      return;
    }
    const auto nibbles = Load<TwoEights>(in + (kBits == 5 ? 4 : 0));
    for (int64_t half = 0; half < 2; ++half) {
      auto sixteen = As<Sixteen>(nibbles >> 4 * half & 15 * kByteOnes);
      if constexpr (kBits == 5) {
        constexpr Sixteen kBit = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
        const auto word = As<Sixteen>(TwoEights{Load<uint16_t>(in + 2 * half)});
        const Sixteen fifths =
            __builtin_shufflevector(word, word, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1);
        sixteen |= As<Sixteen>((fifths & kBit) == kBit) & 16;
      }
      Store(codes + 16 * half, sixteen);
    }
  }
};

// The headers of up to kLanes blocks.
struct GgmlHeaders {
  float min[kLanes];
  float inverse_step[kLanes];
  uint16_t halves[2 * kLanes];  // the steps, then the minimums
};

// The first value of a block that has this magnitude, or 0.
inline float FirstOfMagnitude(const void* in, int64_t block, float magnitude) {
  for (int64_t i = 0; i < kGgmlBlock; ++i) {
    const auto x = Load<float>(At<float>(in, block * kGgmlBlock + i));
    if (__builtin_fabsf(x) == magnitude) return x;
  }
  return 0;
}

// Where `tied`, replaces a block's value by the first in the block of the same magnitude.
inline Floats BreakTies(const void* in, int64_t blocks, Mask tied, Floats values) {
  if (!Any(tied, tied)) return values;
  float each[kLanes];
  uint32_t is_tied[kLanes];
  Store(each, values);
  Store(is_tied, CountIf(tied, Words{}));
  for (int64_t block = 0; block < blocks; ++block) {
    if (is_tied[block] != 0)
      each[block] = FirstOfMagnitude(in, block, __builtin_fabsf(each[block]));
  }
  return Load<Floats>(each);
}

// Returns whether the blocks are ordinary: all values finite, and so are their headers.
template <class Layout, bool kCareful>
bool FindHeaders(const void* in, int64_t blocks, GgmlHeaders& headers) {
  Range ranges[kLanes];
  Floats sum{};
  for (int64_t block = 0; block < kLanes; ++block) {
    // Lanes past the last block repeat the first.
    const int64_t start = block < blocks ? block * kGgmlBlock : 0;
    const Floats first = LoadFloats(in, start);
    Range range = kCareful ? Range{} : Range{first, first};
    Floats block_sum = first;
    for (int64_t i = kCareful ? 0 : kLanes; i < kGgmlBlock; i += kLanes) {
      const Floats x = LoadFloats(in, start + i);
      range.Add(kCareful ? FiniteOrNan(x) : x);
      block_sum += x;
    }
    ranges[block] = range;
    sum += block_sum;
  }
  Range range = FoldEach(ranges);
  const Mask empty = Less(range.max, range.min);
  range = {Select(empty, Floats{}, range.min), Select(empty, Floats{}, range.max)};

  Floats step;
  Floats min{};
  if constexpr (Layout::kHasMin) {
    min = BreakTies(in, blocks, Equal(range.min, Floats{}), range.min);
    step = ((range.max + 0.0f) - min) / Layout::kHighest;
  } else if constexpr (Layout::kBits == 8) {
    step = Max(Abs(range.min), Abs(range.max)) / Layout::kHighest;
  } else {
    const Floats extreme = Select(Less(-range.min, range.max), range.max, range.min);
    step = BreakTies(in, blocks, Equal(-range.min, range.max), extreme) / -Layout::kZero;
  }
  const Floats inverse = 1.0f / step;
  Store(headers.min, min);
  Store(headers.inverse_step,
        Select(Less(Abs(inverse), Splat(kInfinity)), inverse, As<Floats>(Sign(step))));
  Store(headers.halves, PackHalves(step, min));
  return !Any(IsNan(FiniteOrNan(sum)), Less(Splat(65504), Max(Abs(step), Abs(min))));
}

template <class Layout, bool kCareful>
Words GgmlCodes(Floats x, const GgmlHeaders& headers, int64_t block, Counts& counts) {
  const Floats inverse = Splat(headers.inverse_step[block]);
  Floats scaled = (Layout::kHasMin ? x - headers.min[block] : x) * inverse;
  if constexpr (kCareful) {
    counts.nan = CountIf(IsNan(x), counts.nan);
    scaled = Select(IsNan(scaled), Floats{}, scaled);
    scaled = Select(Equal(Abs(x), Splat(kInfinity)), x * WithSign(1, inverse), scaled);
  }
  Floats code = Layout::kBits == 8 ? NudgeAway(scaled) : scaled + (Layout::kZero + 0.5f);
  Floats judged = code;
  if constexpr (kCareful) {
    // Nothing in a block whose header overflowed comes back, so all of it counts as clipped.
    if ((headers.halves[block] & 0x7fff) == 0x7c00 ||
        (headers.halves[kLanes + block] & 0x7fff) == 0x7c00) {
      judged = Select(IsNan(x), x, Select(Less(x, Floats{}), Splat(-kInfinity), Splat(kInfinity)));
      counts.overflow = CountIf(Less(Abs(x), Splat(kInfinity)), counts.overflow);
    }
    counts.low = CountIf(Less(judged, Splat(Layout::kLowest - 1)), counts.low);
    code = Max(code, Splat(Layout::kLowest));
  }
  if constexpr (kCareful || Layout::kZero != 0) {
    // The float just below kHighest + 1.
    const Floats ceiling = As<Floats>(As<Words>(Splat(Layout::kHighest + 1)) - 1);
    counts.high = CountIf(Less(ceiling, judged), counts.high);
    code = Min(code, ceiling);
  }
  return ToWords(code);
}

template <class Layout, bool kCareful>
void WriteBlocks(const void* in, int64_t blocks, const GgmlHeaders& headers, uint8_t* out,
                 Fetcher& fetcher, Counts& counts) {
  alignas(sizeof(Words)) uint8_t codes[kLanes * kGgmlBlock];
  for (int64_t i = 0; i < blocks * kGgmlBlock; i += kBatch) {
    fetcher.Pass<kBatch>();
    Words x[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      const int64_t block = (i >> 5) + k * kLanes / kGgmlBlock;
      x[k] = GgmlCodes<Layout, kCareful>(LoadFloats(in, i + k * kLanes), headers, block, counts);
    }
    Store(codes + i, PackBytes(x));
  }
  for (int64_t block = 0; block < blocks; ++block, out += Layout::kBytes) {
    Store(out, headers.halves[block]);
    if constexpr (Layout::kHasMin) Store(out + 2, headers.halves[kLanes + block]);
    Layout::Pack(codes + block * kGgmlBlock, out + Layout::kHeaderBytes);
  }
}

template <class Layout>
[[gnu::flatten]] void EncodeGgml(const Run& given, Tally& tally) {
  const Run run = given;
  Counts counts;
  Fetcher fetcher(run.prefetch);
  for (int64_t first = 0; first < run.count / kGgmlBlock; first += kLanes) {
    const int64_t left = run.count / kGgmlBlock - first;
    const int64_t blocks = left < kLanes ? left : kLanes;
    const void* in = At<float>(run.in, first * kGgmlBlock);
    uint8_t* out = At<uint8_t>(run.out, first * Layout::kBytes);
    GgmlHeaders headers;
    if (FindHeaders<Layout, false>(in, blocks, headers)) [[likely]] {
      WriteBlocks<Layout, false>(in, blocks, headers, out, fetcher, counts);
    } else {
      FindHeaders<Layout, true>(in, blocks, headers);
      WriteBlocks<Layout, true>(in, blocks, headers, out, fetcher, counts);
    }
  }
  counts.AddTo(tally);
}

template <class Layout>
[[gnu::flatten]] void DecodeGgml(const Run& given, Tally& tally) {
  const Run run = given;
  Fetcher fetcher(run.prefetch);
  Words nans{};
  constexpr int64_t kBlocks = kRunMultiple / kGgmlBlock;
  constexpr int64_t kHeaders = 2 * kBlocks;
  for (int64_t first = 0; first < run.count; first += kRunMultiple) {
    fetcher.Pass<kRunMultiple, 32>();
    uint16_t halves[kHeaders] = {};
    uint8_t codes[kRunMultiple];
    for (int64_t block = 0; block < kBlocks; ++block) {
      const uint8_t* in = At<uint8_t>(run.in, (first / kGgmlBlock + block) * Layout::kBytes);
      __builtin_memcpy(halves + 2 * block, in, Layout::kHeaderBytes);
      Layout::Unpack(in + Layout::kHeaderBytes, codes + block * kGgmlBlock);
    }
    float headers[kHeaders];
    Floats sum{};
    for (int64_t i = 0; i < kHeaders; i += kLanes) {
      Store(headers + i, LoadHalves(halves + i));
      sum += LoadHalves(halves + i);
    }
    const auto write = [&](auto mend) {
      for (int64_t block = 0; block < kBlocks; ++block) {
        for (int64_t k = 0; k < kGgmlBlock; k += kLanes) {
          const int64_t i = block * kGgmlBlock + k;
          const Words code = Widen<int8_t>(codes + i) - static_cast<uint32_t>(Layout::kZero);
          Floats value = ToFloats(code) * headers[2 * block];
          if constexpr (Layout::kHasMin) value += headers[2 * block + 1];
          Put<float>(run, first + i, mend(value));
        }
      }
    };
    if (AreFinite(sum)) [[likely]] {
      write([](Floats value) { return value; });
      continue;
    }
    write([&](Floats value) {
      nans = CountIf(IsNan(value), nans);
      // CPUs differ in the NaN that they make of infinity times zero.
      return Select(IsNan(value), Splat(__builtin_nanf("")), value);
    });
  }
  tally.nan += Sum(nans);
}

// How the types of four and five bits search, once they have an importance.
template <class Plain>
struct WeightedGgml {
  struct Blocks {
    static constexpr int kBlock = kGgmlBlock;
    static constexpr int kSpanBytes = search::kSpan / kBlock * Plain::kBytes;

    static void Pack(const uint8_t* numbers, uint8_t* out) {
      for (int block = 0; block < search::kSpan / kBlock; ++block, out += Plain::kBytes) {
        __builtin_memcpy(out, numbers + search::kHeaders + 4 * block, Plain::kHeaderBytes);
        Plain::Pack(numbers + block * kBlock, out + Plain::kHeaderBytes);
      }
    }
  };
  static constexpr search::Shape kShape = {
      .part = kGgmlBlock,
      .lowest = static_cast<int>(-Plain::kZero),
      .highest = static_cast<int>(Plain::kHighest - Plain::kZero),
      .has_min = Plain::kHasMin};
  static constexpr search::Method kMethod = {
      .search = Plain::kHasMin ? search::Search::kLineFit : search::Search::kSweep,
      .weight = search::Weight::kRowImportance,
      .trials = Plain::kHasMin ? search::kWeightedTrials : search::Trials{}};
  static constexpr Weighting kWeighting = {.encode = search::Encode<WeightedGgml, kMethod>,
                                           .cost = search::Cost(kMethod),
                                           .add_to_row_sum = search::AddSquares};
};

template <int kCodeBits, bool kStoresMin>
constexpr Format GgmlBlocks(std::string_view name) {
  using Layout = GgmlLayout<kCodeBits, kStoresMin>;
  Weighting weighting;
  if constexpr (kCodeBits < 8) weighting = WeightedGgml<Layout>::kWeighting;
  return {.name = name,
          .unit_elements = kGgmlBlock,
          .unit_bytes = Layout::kBytes,
          .block = kGgmlBlock,
          .decoder = Only<DecodeGgml<Layout>>,
          .encoder = Only<EncodeGgml<Layout>>,
          .weighting = weighting};
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
