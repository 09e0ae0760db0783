// The OCP's microscaling formats: minifloats with a power of two for each block of 32.

#pragma once

#include <cstdint>
#include <string_view>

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
void ComputeMxScales(const float* min, const float* max, int64_t count, ScaleTerms /*terms*/,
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

// compressed-tensors moves up a binade from 1.75 on, where float4 would round up and be clipped.
template <int32_t kLargest>
void ComputeCheckpointMxScales(const float* min, const float* max, int64_t count, ScaleTerms terms,
                               float* scale) {
  // It works on the bits of the weights' type, where float16's subnormals have no binades.
  const bool halves = terms.weights == ScaleType::kFloat16;
  const float per_binade = 1 / Binade(kLargest);
  const float least = halves ? 0x1p-14f * per_binade : kSmallestMxScale;
  const float vanishing = halves ? 0x1.8p-15f : 0;
  for (int64_t i = 0; i < count; ++i) {
    const float amax = MagnitudeOf(min[i], max[i]);
    const float tame = amax < 0x1p127f ? amax : 0x1p127f;
    const float power = Binade(As<float>(As<uint32_t>(tame) + (1U << 21))) * per_binade;
    scale[i] = amax < vanishing ? 1 : (power < least ? least : power);
  }
}

template <int32_t kLargest, bool kMultiplies>
inline constexpr ScaleRule kCheckpointMxScales = [] {
  ScaleRule rule = kMxScales<kLargest>;
  rule.compute = ComputeCheckpointMxScales<kLargest>;
  rule.floor = ScaleRule{}.floor;
  rule.multiplies = kMultiplies;
  return rule;
}();

template <const Minifloat& kType>
constexpr Format Microscaled(std::string_view name, const Format* in_checkpoints = nullptr) {
  Format format = Minifloats<kType>(name, Only<EncodeMinifloats<kType, Rounding::kMultiplyEven>>);
  format.in_checkpoints = in_checkpoints;
  format.block = 32;
  format.scales = &kMxScales<Minifloats<kType>({}).high>;
  format.castable = format.saturates_by_choice = false;
  return format;
}

inline constexpr Format kCheckpointMxfp8 = [] {
  Format format = Microscaled<kE4m3fn>("mxfp8_e4m3");
  format.scales = &kCheckpointMxScales<448, /*kMultiplies=*/true>;
  return format;
}();

// Its zero has a sign only if the quotient is not zero in the weights' type.
inline constexpr Format kCheckpointMxfp4 = [] {
  Format format = Microscaled<kE2m1Ocp>("mxfp4");
  format.scales = &kCheckpointMxScales<6, /*kMultiplies=*/false>;
  format.encoder = RoundingTwice<kE2m1>;
  return format;
}();

}  // namespace quantwire::kernels::QUANTWIRE_ISA
