#include "kernels/scales.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

namespace quantwire::kernels {
namespace {

constexpr uint32_t kExponentBits = 0x7f800000;

// Ties to even, for magnitudes below 2^22.
float RoundEven(float x) { return (x + 0x1.8p23f) - 0x1.8p23f; }

float DropBits(float x, int dropped) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t rounded = bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return std::bit_cast<float>(rounded >> dropped << dropped);
}

// The power of two at or below `x`, or 0 for a subnormal.
float Binade(float x) { return std::bit_cast<float>(std::bit_cast<uint32_t>(x) & kExponentBits); }

// Keeps a computed scale and its reciprocal finite.
float Tame(float scale) { return std::clamp(scale, FLT_MIN, 1 / FLT_MIN); }

// Fills `scale` from each group's largest magnitude.
template <class Rule>
void FromMagnitudes(std::span<const float> min, std::span<const float> max, float* scale,
                    Rule rule) {
  for (size_t i = 0; i < min.size(); ++i)
    scale[i] = rule(std::max(0.0f, std::max(-min[i], max[i])));
}

void SymmetricScales(const Side& target, std::span<const float> min, std::span<const float> max,
                     float* scale) {
  const Type& type = *target.type;
  // An unsigned type takes the scale of the signed one.
  const auto highest = static_cast<float>(type.high - SymmetricZeroPoint(target));
  const float half_range =
      type.kind == Kind::kInteger ? static_cast<float>(type.high - type.low) / 2 : highest;
  if (type.kind == Kind::kMx) {
    const float per_binade = 1 / Binade(highest);
    FromMagnitudes(min, max, scale,
                   [&](float amax) { return std::max(Binade(amax) * per_binade, 0x1p-127f); });
  } else if (type.kind == Kind::kNf4) {
    FromMagnitudes(min, max, scale, [](float amax) { return amax; });
  } else if (target.multiplier) {
    FromMagnitudes(min, max, scale,
                   [&](float amax) { return amax == 0 ? 1 : Tame(highest / amax); });
  } else if (target.profile->scaling == Scaling::kObserver) {
    FromMagnitudes(min, max, scale,
                   [&](float amax) { return Tame(std::max(amax / half_range, FLT_EPSILON)); });
  } else if (target.profile->scaling == Scaling::kWeightType) {
    // By ScaleType: the largest scale that rounds to zero, and the epsilon that takes its place.
    constexpr float kVanishing[] = {0, 0x1p-25f, 0x1p-134f};
    constexpr float kEpsilon[] = {0x1p-23f, 0x1p-10f, 0x1p-7f};
    const auto in = static_cast<int>(target.scale_type);
    FromMagnitudes(min, max, scale, [&](float amax) {
      return amax / half_range <= kVanishing[in] ? kEpsilon[in] : amax / half_range;
    });
  } else {
    FromMagnitudes(min, max, scale,
                   [&](float amax) { return amax == 0 ? 1 : Tame(amax / highest); });
  }
}

void AsymmetricScales(const Side& target, std::span<const float> min, std::span<const float> max,
                      float* scale) {
  const auto steps = static_cast<float>(target.type->high - target.lowest);
  const bool observer = target.profile->scaling == Scaling::kObserver;
  for (size_t i = 0; i < min.size(); ++i) {
    const float low = std::min(min[i], 0.0f);
    const float high = std::max(max[i], 0.0f);
    // Halving both sides is exact, and keeps the difference finite.
    const float half = high - low > FLT_MAX ? 0.5f : 1.0f;
    const float step = (high * half - low * half) / (steps * half);
    scale[i] = Tame(observer ? std::max(step, FLT_EPSILON) : (high == low ? 1 : step));
  }
}

void ZeroPoints(const Side& target, std::span<const float> min, const float* scale,
                int32_t* zero_point) {
  const auto lowest = static_cast<float>(target.lowest);
  const auto highest = static_cast<float>(target.type->high);
  const bool observer = target.profile->scaling == Scaling::kObserver;
  for (size_t i = 0; i < min.size(); ++i) {
    const float steps = std::max(std::min(min[i], 0.0f) / scale[i], -0x1p20f);
    const float zero = lowest - (observer ? RoundEven(steps) : steps);
    zero_point[i] = static_cast<int32_t>(RoundEven(std::min(zero, highest)));
  }
}

void FloatRanges(const Side& target, std::span<const float> min, std::span<const float> max,
                 Arrays out) {
  for (size_t i = 0; i < min.size(); ++i) {
    float low = min[i] > max[i] ? 0 : min[i];
    float high = min[i] > max[i] ? 0 : max[i];
    if (target.symmetric) {
      high = std::max(-low, high);
      low = -high;
    }
    const float limit = high - low > FLT_MAX ? 0x1p126f : FLT_MAX;
    // Adding zero drops the sign of a zero, which depends on the order of the elements.
    out.offset[i] = std::max(low, -limit) + 0.0f;
    out.scale[i] = std::min(high, limit) + 0.0f;
  }
}

}  // namespace

float RoundScale(ScaleType type, float scale) {
  float magnitude = std::abs(scale);
  if (type == ScaleType::kFloat16) {
    magnitude = std::clamp(magnitude, 0x1p-24f, 65504.0f);
    // Beside 0.5, a float32's last place is that of a subnormal float16.
    magnitude = magnitude < 0x1p-14f ? (magnitude + 0.5f) - 0.5f : DropBits(magnitude, 13);
  } else if (type == ScaleType::kBfloat16) {
    magnitude = DropBits(std::clamp(magnitude, 0x1p-133f, 0x1.fep127f), 16);
  }
  return std::copysign(magnitude, scale);
}

int32_t SymmetricZeroPoint(const Side& target) {
  return target.type->is_unsigned() ? (target.type->high + 1) / 2 : 0;
}

void ComputeScales(const Side& target, int64_t first_group, std::span<const float> min,
                   std::span<const float> max, Arrays out) {
  if (target.ranged) {
    FloatRanges(target, min, max, out);
    return;
  }
  float* scale = out.scale;
  (target.symmetric ? SymmetricScales : AsymmetricScales)(target, min, max, scale);
  if (target.scale_type == ScaleType::kFloat16 || target.scale_type == ScaleType::kBfloat16) {
    for (size_t i = 0; i < min.size(); ++i) scale[i] = RoundScale(target.scale_type, scale[i]);
  }
  if (!target.symmetric) ZeroPoints(target, min, scale, out.zero_point);

  // bitsandbytes stores the floored scale of a short last block, and the true one of the others.
  const Grid& grid = target.grid;
  if (target.type->kind == Kind::kNf4 && grid.elements() % target.type->block != 0 &&
      first_group + std::ssize(min) == grid.groups() && !min.empty()) {
    scale[min.size() - 1] = std::max(scale[min.size() - 1], kNf4ScaleFloor);
  }
}

Parameters AsParameters(const Side& target, Arrays arrays, int64_t count, bool first) {
  Parameters parameters;
  (parameters.*target.scale_field()).assign(arrays.scale, arrays.scale + count);
  if (target.ranged) {
    parameters.min.assign(arrays.offset, arrays.offset + count);
  } else if (!target.symmetric) {
    parameters.zero_point.assign(arrays.zero_point, arrays.zero_point + count);
  } else if (first && target.type->kind == Kind::kInteger && !target.multiplier) {
    parameters.zero_point = {SymmetricZeroPoint(target)};
  }
  return parameters;
}

}  // namespace quantwire::kernels
