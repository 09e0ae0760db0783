// The float types that have no scale.

#pragma once

#include <cstdint>

#include "kernels/formats/format.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/ranges.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

enum class Float : uint8_t { k64, k32, k16, kBrain16 };

template <Float kType>
Floats LoadAs(const void* array, int64_t i) {
  if constexpr (kType == Float::k64) return LoadDoubles(At<double>(array, i));
  if constexpr (kType == Float::k16) return LoadHalves(At<uint16_t>(array, i));
  if constexpr (kType == Float::kBrain16) {
    return As<Floats>(Widen<uint16_t>(At<uint16_t>(array, i)) << 16);
  }
  return LoadFloats(array, i);
}

// For the loops of ranges.
template <Float kType>
struct FloatSource {
  static constexpr int64_t kSize = kType == Float::k32 ? 4 : 2;

  static Floats Load(const void* array, int64_t i) { return LoadAs<kType>(array, i); }

  // The value in each lane, or the greater of its two. None has a sign.
  static Floats GreatestOf(Words x) {
    if constexpr (kType == Float::k32) return As<Floats>(x);
    const Words greater = Greatest(x >> 16, x & 0xffff);
    if constexpr (kType == Float::kBrain16) return As<Floats>(greater << 16);
    const Words halves = PackShorts(greater, greater);
    return LoadHalves(&halves);
  }

  static float LoadOne(const void* array, int64_t i) {
    Words one{};
    __builtin_memcpy(&one, At<uint8_t>(array, i * kSize), kSize);
    const Floats x = Load(&one, 0);
    return QUANTWIRE_ISA::Load<float>(&x);
  }
};

template <Float kType>
[[gnu::flatten]] void DecodeFloats(const Run& given, Tally& tally) {
  const Run run = given;
  Words nans{};
  ForEachBatch<kType == Float::k64 || kType == Float::k32 ? 16 : 32>(run, [&](int64_t i) {
    PutValues(run, i, nans, [&](int64_t index) { return LoadAs<kType>(run.in, index); });
  });
  tally.nan += Sum(nans);
}

// How many of a run's values have a magnitude above `limit`.
inline int64_t CountAbove(const Run& run, float limit) {
  Words counts{};
  for (int64_t i = 0; i < run.count; i += kLanes) {
    counts = CountIf(Less(Splat(limit), Abs(LoadFloats(run.in, i))), counts);
  }
  return Sum(counts);
}

inline void EncodeFloat32(const Run& run, Tally& tally) {
  DecodeFloats<Float::k32>(run, tally);
  tally.overflow += CountAbove(run, FLT_MAX);
}

template <Float kType>
[[gnu::flatten]] void EncodeHalves(const Run& given, Tally& tally) {
  constexpr bool kBrain = kType == Float::kBrain16;
  const Run run = given;
  Words nans{};
  Shorts largest{};
  ForEachBatch(run, [&](int64_t i) {
    Floats x[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) x[k] = LoadFloats(run.in, i + k * kLanes);
    // Cutting the payload short keeps bfloat16's rounding from carrying out of it.
    QuietAndCount(x, nans, kBrain ? 0xffff0000 : 0xffffffff);
    const auto rounded = [&](int64_t k) {
      const auto bits = As<Words>(x[k]);
      return As<Words>(As<Int32s>(bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    };
    for (int64_t k = 0; k < kVectors; k += 2) {
      const Words codes =
          kBrain ? PackShorts(rounded(k), rounded(k + 1)) : PackHalves(x[k], x[k + 1]);
      Put<uint16_t>(run, i + k * kLanes, codes);
      const auto magnitudes = As<Shorts>(codes & 0x7fff7fff);
      largest = largest > magnitudes ? largest : magnitudes;
    }
  });
  tally.nan += Sum(nans);
  if (AnyByte(As<Int8s>(largest >= int16_t{kBrain ? 0x7f80 : 0x7c00}))) {
    // The largest float32 that rounds to a finite value.
    tally.overflow += CountAbove(run, kBrain ? 0x1.fefffep127f : 0x1.ffdffep15f);
  }
}

// For a format whose infinities are `kInfinite`, and the same with the highest bit set.
template <class Code, Code kInfinite>
int64_t CountInfinite(const void* codes, int64_t count) {
  constexpr uint64_t kMagnitude = (uint64_t{1} << (8 * sizeof(Code) - 1)) - 1;
  int64_t found = 0;
  for (int64_t i = 0; i < count; ++i) {
    found += (Load<Code>(At<Code>(codes, i)) & kMagnitude) == kInfinite;
  }
  return found;
}

template <Float kType>
constexpr Format PlainFloats(std::string_view name) {
  Format format{.name = name, .castable = true, .decoder = Only<DecodeFloats<kType>>};
  if constexpr (kType == Float::k64) {
    format.unit_bytes = 8;
    format.count_infinite = CountInfinite<uint64_t, uint64_t{0x7ff} << 52>;
  } else if constexpr (kType == Float::k32) {
    format.unit_bytes = 4;
    format.native = true;
    format.encoder = Only<EncodeFloat32>;
  } else {
    format.unit_bytes = 2;
    format.encoder = Only<EncodeHalves<kType>>;
  }
  if constexpr (kType != Float::k64) format.ranges = &kRangeLoops<FloatSource<kType>>;
  return format;
}

[[gnu::flatten]] inline void Shift(const Run& given, float sign) {
  const Run run = given;
  const RunParameters& parameters = run.parameters;
  const Floats constant = Splat(*parameters.offset);
  for (int64_t i = 0; i < run.count; i += kLanes) {
    const Floats offset = parameters.varying ? LoadFloats(parameters.offset, i) : constant;
    Put<float>(run, i, LoadFloats(run.in, i) + offset * sign);
  }
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
