// Between float32 and the float types that have no scale.

#pragma once

#include <cstdint>

#include "kernels/loops/loops.h"
#include "kernels/loops/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

template <Format kFormat>
Floats LoadAs(const void* array, int64_t i) {
  if constexpr (kFormat == Format::kFloat64) return LoadDoubles(At<double>(array, i));
  if constexpr (kFormat == Format::kFloat16) return LoadHalves(At<uint16_t>(array, i));
  if constexpr (kFormat == Format::kBfloat16) {
    return As<Floats>(Widen<uint16_t>(At<uint16_t>(array, i)) << 16);
  }
  return LoadFloats(array, i);
}

template <Format kFormat>
[[gnu::flatten]] void DecodeFloats(const Run& given, Tally& tally) {
  const Run run = given;
  Words nans{};
  ForEachBatch<kFormat == Format::kFloat64 || kFormat == Format::kFloat32 ? 16 : 32>(
      run, [&](int64_t i) {
        PutValues(run, i, nans, [&](int64_t index) { return LoadAs<kFormat>(run.in, index); });
      });
  tally.nan += Sum(nans);
}

template <Format kFormat>
[[gnu::flatten]] void EncodeHalves(const Run& given, Tally& tally) {
  const Run run = given;
  Words nans{};
  ForEachBatch(run, [&](int64_t i) {
    Floats x[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) x[k] = LoadFloats(run.in, i + k * kLanes);
    // Cutting the payload short keeps bfloat16's rounding from carrying out of it.
    QuietAndCount(x, nans, kFormat == Format::kBfloat16 ? 0xffff0000 : 0xffffffff);
    if constexpr (kFormat == Format::kFloat16) {
      Put<uint16_t>(run, i, PackHalves(x[0], x[1]));
      Put<uint16_t>(run, i + kBatch / 2, PackHalves(x[2], x[3]));
    } else {
      Words codes[kVectors];
      for (int k = 0; k < kVectors; ++k) {
        const auto bits = As<Words>(x[k]);
        codes[k] = ((bits + 0x7fff + (bits >> 16 & 1)) >> 16) - kPackBias<uint16_t>;
      }
      PutCodes<uint16_t>(run, i, codes);
    }
  });
  tally.nan += Sum(nans);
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
