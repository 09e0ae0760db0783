// The OCP's microscaling formats: minifloats with a power of two for each block of 32.

#pragma once

#include <cstdint>

#include "kernels/formats/format.h"
#include "kernels/formats/minifloats.h"
#include "kernels/isa/groups.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

inline constexpr float kSmallestMxScale = 0x1p-127f;

// The power of two at or below `x`, or 0 for a subnormal.
inline float Binade(float x) { return As<float>(As<uint32_t>(x) & 0x7f800000); }

// On the bits and with no branch, so that a pass over many vectorizes.
inline bool IsMxScale(float scale) {
  const auto bits = As<uint32_t>(scale);
  const uint32_t power = bits & 0x7f800000;
  const uint32_t admitted =
      power == 0 || power == 0x7f800000 ? As<uint32_t>(kSmallestMxScale) : power;
  return bits == admitted;
}

template <int32_t kLargest>
void ComputeMxScales(const float* min, const float* max, int64_t count, float /*tensor_scale*/,
                     float* scale) {
  const float per_binade = 1 / Binade(kLargest);
  for (int64_t i = 0; i < count; ++i) {
    const float power = Binade(MagnitudeOf(min[i], max[i])) * per_binade;
    scale[i] = power < kSmallestMxScale ? kSmallestMxScale : power;
  }
}

template <int32_t kLargest>
inline constexpr ScaleRule kMxScales = {
    .first_type = ScaleType::kE8m0,
    .last_type = ScaleType::kE8m0,
    .compute = ComputeMxScales<kLargest>,
    .admits = AllOf<IsMxScale>,
    .admitted = "a power of two from 2^-127 to 2^127",
    .floor = FLT_MIN,    // as in torchao
    .multiplies = true,  // The reciprocal of a power of two is exact.
};

template <const Minifloat& kType>
constexpr Format Microscaled(std::string_view name) {
  Format format = Minifloats<kType>(name, Only<EncodeMinifloats<kType, Rounding::kMultiplyEven>>);
  format.block = 32;
  format.scales = &kMxScales<Minifloats<kType>({}).high>;
  format.castable = format.saturates_by_choice = false;
  return format;
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
