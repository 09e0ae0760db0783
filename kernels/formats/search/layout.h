// Where the numbers of a searched format lie in its blocks, and the values that they stand for.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/formats/search/searches.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/packing.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA::search {

// The elements that a lane works on: one block, or eight of 32.
inline constexpr int kSpan = 256;
inline constexpr int kMostParts = 16;
inline constexpr int kMostBlocks = 8;

// A span's numbers as they are stored, but with a byte for each. These are their offsets.
enum Numbers : int16_t {
  kCodes = 0,
  kScaleMultipliers = kCodes + kSpan,
  kMinMultipliers = kScaleMultipliers + kMostParts,
  kHeaders = kMinMultipliers + kMostParts,  // each block's float16 `d` and `dmin`
  kNumberBytes = kHeaders + 4 * kMostBlocks,
};

// Bits `shift` to `shift + bits` of `count` numbers. `run` of them go to as many bytes, from bit
// `position` of byte `at`; the next `run` go to the bits above, until those bytes are full.
struct Field {
  int from;
  int count;
  int at;
  int bits = 8;
  int run = 1;
  int shift = 0;
  int position = 0;
};

// Packs a field into a zeroed block, or unpacks it into zeroed numbers.
template <Field kField, bool kPack>
void MoveField(const uint8_t* __restrict in, uint8_t* __restrict out) {
  using Sixteen = uint64_t __attribute__((vector_size(16)));
  using Short = std::conditional_t<(kField.run >= 4), uint32_t, uint8_t>;
  using Chunk = std::conditional_t<(kField.run >= 16), Sixteen, Short>;
  using Lane = std::conditional_t<(kField.run >= 16), uint64_t, Short>;
  constexpr auto kMask = static_cast<Lane>(((1U << kField.bits) - 1) * kByteOnes);
  constexpr int kPerByte = 8 / kField.bits;
#pragma GCC unroll 16
  for (int i = 0; i < kField.count; i += sizeof(Chunk)) {
    const int byte = i / (kField.run * kPerByte) * kField.run + i % kField.run;
    const int position = kField.position + i / kField.run % kPerByte * kField.bits;
    uint8_t* to = out + (kPack ? byte : i);
    const Chunk bits = Load<Chunk>(in + (kPack ? i : byte)) >> (kPack ? kField.shift : position);
    Store<Chunk>(to, Load<Chunk>(to) | (bits & kMask) << (kPack ? position : kField.shift));
  }
}

// Blocks of `kBlock` elements in `kBytes` bytes.
template <int kBlockLength, int kBlockBytes, Field... kFields>
struct Layout {
  static constexpr int kBlock = kBlockLength;
  static constexpr int kBytes = kBlockBytes;
  static constexpr int kSpanBytes = kSpan / kBlock * kBytes;

  static constexpr int Source(Field field, int block) {
    return field.from + block * (field.from < kSpan ? kBlock : 4);
  }

  [[gnu::noinline, gnu::flatten]] static void Pack(const uint8_t* numbers, uint8_t* out) {
    for (int block = 0; block < kSpan / kBlock; ++block) {
      uint8_t bytes[kBytes] = {};
      (MoveField<kFields, true>(numbers + Source(kFields, block), bytes + kFields.at), ...);
      __builtin_memcpy(out + block * kBytes, bytes, kBytes);
    }
  }

  // Into zeroed numbers.
  static void Unpack(const uint8_t* in, uint8_t* numbers) {
    for (int block = 0; block < kSpan / kBlock; ++block, in += kBytes) {
      (MoveField<kFields, false>(in + kFields.at, numbers + Source(kFields, block)), ...);
    }
  }
};

// What the numbers mean.
struct Shape {
  int part;  // the elements that share their multipliers
  // The range of the codes. They are stored less the lowest.
  int lowest;
  int highest;
  // A code is the index of one of kLevels.
  bool levels = false;
  bool has_min = false;
  // The range of the multipliers, in a block of several parts, and what is added to store them.
  int lowest_multiplier = 0;
  int highest_multiplier = 0;
  int multiplier_bias = 0;
};

template <class Type>
[[gnu::flatten]] void Decode(const Run& given, Tally& tally) {
  using Blocks = typename Type::Blocks;
  constexpr Shape kShape = Type::kShape;
  const Run run = given;
  Fetcher fetcher(run.prefetch);
  Words nans{};
  for (int64_t first = 0; first < run.count; first += kSpan) {
    fetcher.Pass<kSpan, 32>();
    alignas(sizeof(Words)) uint8_t numbers[kNumberBytes] = {};
    Blocks::Unpack(At<uint8_t>(run.in, first / kSpan * Blocks::kSpanBytes), numbers);

    float headers[2 * kMostBlocks];
    for (int i = 0; i < 2 * kSpan / Blocks::kBlock; i += kLanes) {
      Store(headers + i, LoadHalves(numbers + kHeaders + 2 * i));
    }
    float steps[kMostParts];
    float shifts[kMostParts];
    if constexpr (Blocks::kBlock == kSpan) {
      for (int j = 0; j < kSpan / kShape.part; j += kLanes) {
        const Words a = Widen<int8_t>(numbers + kScaleMultipliers + j);
        Store(steps + j, headers[0] * ToFloats(a - uint32_t{kShape.multiplier_bias}));
        Store(shifts + j, headers[1] * ToFloats(Widen<int8_t>(numbers + kMinMultipliers + j)));
      }
    }

    for (int j = 0; j < kSpan / kShape.part; ++j) {
      for (int i = j * kShape.part; i < (j + 1) * kShape.part; i += kLanes) {
        const Words code = Widen<uint8_t>(numbers + i);
        Floats value = kShape.levels ? LookUp16(kLevels, code)
                                     : ToFloats(code + static_cast<uint32_t>(kShape.lowest));
        value *= Blocks::kBlock == kSpan ? steps[j] : headers[2 * j];
        if constexpr (kShape.has_min) value -= shifts[j];
        // CPUs differ in the NaN that they make of infinity times zero.
        Put<float>(run, first + i, Select(IsNan(value), Splat(__builtin_nanf("")), value));
        nans = CountIf(IsNan(value), nans);
      }
    }
  }
  tally.nan += Sum(nans);
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA::search
