// NVIDIA's NVFP4: float4 codes with a float8 scale for each block of 16, and a second scale for the
// whole tensor that brings those into float8's range.

#pragma once

#include <cfloat>
#include <cstdint>
#include <string_view>

#include "kernels/formats/format.h"
#include "kernels/formats/minifloats.h"
#include "kernels/isa/groups.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

inline constexpr float kLargestE2m1 = 6;
inline constexpr float kLargestE4m3 = 448;

// Rounds a magnitude to `kBits` bits after the point, as if exponents had no bounds.
template <int kBits>
float KeepBits(float x) {
  constexpr int kDropped = 23 - kBits;
  const auto bits = As<uint32_t>(x);
  return As<float>((bits + (1U << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) & ~0U << kDropped);
}

// The nearest value of a type to a magnitude. With no branch, so that a pass over many vectorizes.
template <ScaleType kType>
float NearestOf(float x) {
  // Beside 0.5 and 2^14, a float32's last place is that of the type's subnormals.
  if constexpr (kType == ScaleType::kFloat16) {
    const float nearest = x < 0x1p-14f ? (x + 0.5f) - 0.5f : KeepBits<10>(x);
    return nearest > 65504 ? kInfinity : nearest;
  } else if constexpr (kType == ScaleType::kE4m3) {
    const float nearest = x < 0x1p-6f ? (x + 0x1p14f) - 0x1p14f : KeepBits<3>(x);
    return nearest > kLargestE4m3 ? kLargestE4m3 : nearest;
  } else {
    return kType == ScaleType::kBfloat16 ? KeepBits<7>(x) : x;
  }
}

template <ScaleType kWeights>
float Nvfp4TensorScaleIn(float amax) {
  const float scale =
      NearestOf<kWeights>(NearestOf<kWeights>(1 / amax) * (kLargestE2m1 * kLargestE4m3));
  return scale > FLT_MAX ? 1 : scale;
}

inline float Nvfp4TensorScale(float min, float max, ScaleType weights) {
  const float amax = MagnitudeOf(min, max);
  if (weights == ScaleType::kFloat16) return Nvfp4TensorScaleIn<ScaleType::kFloat16>(amax);
  if (weights == ScaleType::kBfloat16) return Nvfp4TensorScaleIn<ScaleType::kBfloat16>(amax);
  return Nvfp4TensorScaleIn<ScaleType::kFloat32>(amax);
}

template <ScaleType kWeights>
void Nvfp4ScalesIn(const float* min, const float* max, int64_t count, float tensor_scale,
                   float* scale) {
  for (int64_t i = 0; i < count; ++i) {
    const float step = NearestOf<kWeights>(MagnitudeOf(min[i], max[i]) / kLargestE2m1);
    const float stored = NearestOf<ScaleType::kE4m3>(step * tensor_scale);
    scale[i] = stored == 0 ? 0.125f : stored;
  }
}

inline void ComputeNvfp4Scales(const float* min, const float* max, int64_t count, ScaleTerms terms,
                               float* scale) {
  auto* compute = Nvfp4ScalesIn<ScaleType::kFloat32>;
  if (terms.weights == ScaleType::kFloat16) compute = Nvfp4ScalesIn<ScaleType::kFloat16>;
  if (terms.weights == ScaleType::kBfloat16) compute = Nvfp4ScalesIn<ScaleType::kBfloat16>;
  compute(min, max, count, terms.tensor_scale, scale);
}

inline bool IsNvfp4Scale(float scale) {
  return scale == NearestOf<ScaleType::kE4m3>(scale > 0 ? scale : 0);
}

inline constexpr ScaleRule kNvfp4Scales = {
    .first_type = ScaleType::kE4m3,
    .last_type = ScaleType::kE4m3,
    .compute = ComputeNvfp4Scales,
    .admits = AllOf<IsNvfp4Scale>,
    .admitted = "a value of float8_e4m3fn, and not negative",
    .compute_tensor_scale = Nvfp4TensorScale,
};

constexpr Format Nvfp4(std::string_view name) {
  Format format = Minifloats<kE2m1>(name);
  format.block = 16;
  format.scales = &kNvfp4Scales;
  format.castable = false;
  return format;
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
