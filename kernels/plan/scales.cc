#include "kernels/plan/scales.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

namespace quantwire::kernels {
namespace {

// By ScaleType: the largest scale that rounds to zero, and the epsilon that takes its place under
// Scaling::kWeightType.
constexpr float kVanishing[] = {0, 0x1p-25f, 0x1p-134f};
constexpr float kEpsilon[] = {0x1p-23f, 0x1p-10f, 0x1p-7f};

// Ties to even, for magnitudes below 2^22.
float RoundEven(float x) { return (x + 0x1.8p23f) - 0x1.8p23f; }

float DropBits(float x, int dropped) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t rounded = bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return std::bit_cast<float>(rounded >> dropped << dropped);
}

// Keeps a computed scale and its reciprocal finite.
float Tame(float scale) { return std::clamp(scale, FLT_MIN, 1 / FLT_MIN); }

// Fills `out` from each group's largest magnitude.
template <class Rule>
void FromMagnitudes(std::span<const float> min, std::span<const float> max, float* out, Rule rule) {
  for (size_t i = 0; i < min.size(); ++i) out[i] = rule(std::max(0.0f, std::max(-min[i], max[i])));
}

void Multipliers(const Side& target, std::span<const float> min, std::span<const float> max,
                 float* multiplier) {
  const auto highest = static_cast<float>(target.format->high);
  FromMagnitudes(min, max, multiplier,
                 [&](float amax) { return amax == 0 ? 1 : Tame(highest / amax); });
}

void SymmetricScales(const Side& target, std::span<const float> min, std::span<const float> max,
                     float* scale) {
  const Format& format = *target.format;
  // An unsigned type takes the scale of the signed one.
  const auto highest = static_cast<float>(format.high - SymmetricZeroPoint(target));
  const float half_range =
      format.integer ? static_cast<float>(format.high - format.low) / 2 : highest;
  if (target.profile->scaling == Scaling::kObserver) {
    FromMagnitudes(min, max, scale,
                   [&](float amax) { return Tame(std::max(amax / half_range, FLT_EPSILON)); });
  } else if (target.profile->scaling == Scaling::kWeightType) {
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
  const auto steps = static_cast<float>(target.format->high - target.lowest);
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
  const auto highest = static_cast<float>(target.format->high);
  const bool observer = target.profile->scaling == Scaling::kObserver;
  for (size_t i = 0; i < min.size(); ++i) {
    const float steps = std::max(std::min(min[i], 0.0f) / scale[i], -0x1p20f);
    const float zero = lowest - (observer ? RoundEven(steps) : steps);
    zero_point[i] = static_cast<int32_t>(RoundEven(std::min(zero, highest)));
  }
}

// The zero points are found as those of the signed type, where the steps round otherwise.
void AsymmetricInWeightType(const Side& target, std::span<const float> min,
                            std::span<const float> max, const Computed& out) {
  const auto narrow = [&](float x) { return RoundScale(target.scale_type, x); };
  const auto in = static_cast<int>(target.scale_type);
  const int32_t middle = SymmetricZeroPoint(target);
  const auto lowest = static_cast<float>(target.format->low - middle);
  const auto highest = static_cast<float>(target.format->high - middle);
  for (size_t i = 0; i < min.size(); ++i) {
    const float low = std::min(min[i], 0.0f);
    const float step = narrow(std::min(std::max(max[i], 0.0f) - low, FLT_MAX)) / (highest - lowest);
    float zero = low < 0 ? highest : 0;
    out.scale[i] = kEpsilon[in];
    if (step > kVanishing[in]) {
      out.scale[i] = narrow(step);
      zero = std::min(narrow(lowest - narrow(low / out.scale[i])), highest);
    }
    out.zero_point[i] = static_cast<int32_t>(RoundEven(zero)) + middle;
  }
}

void FloatRanges(const Side& target, std::span<const float> min, std::span<const float> max,
                 const Computed& out) {
  for (size_t i = 0; i < min.size(); ++i) {
    float low = min[i] > max[i] ? 0 : min[i];
    float high = min[i] > max[i] ? 0 : max[i];
    if (target.symmetric) {
      high = std::max(-low, high);
      low = -high;
    }
    const float limit = high - low > FLT_MAX ? 0x1p126f : FLT_MAX;
    // Adding zero drops the sign of a zero, which depends on the order of the elements.
    out.min[i] = std::max(low, -limit) + 0.0f;
    out.max[i] = std::min(high, limit) + 0.0f;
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

void RoundScales(ScaleType type, float* scales, int64_t count) {
  if (type != ScaleType::kFloat16 && type != ScaleType::kBfloat16) return;
  for (int64_t i = 0; i < count; ++i) scales[i] = RoundScale(type, scales[i]);
}

int32_t SymmetricZeroPoint(const Side& target) {
  return target.format->is_unsigned() ? (target.format->high + 1) / 2 : 0;
}

void ComputeScales(const Side& target, int64_t first_group, std::span<const float> min,
                   std::span<const float> max, const Computed& out) {
  if (target.ranged) {
    FloatRanges(target, min, max, out);
    return;
  }
  if (!target.symmetric && target.profile->scaling == Scaling::kWeightType) {
    AsymmetricInWeightType(target, min, max, out);
    return;
  }
  const ScaleRule& rule = *target.format->scales;
  const int64_t count = std::ssize(min);
  if (target.has_multiplier()) {
    Multipliers(target, min, max, out.multiplier);
    RoundScales(target.scale_type, out.multiplier, count);
    return;
  }
  if (rule.compute != nullptr) {
    rule.compute(min.data(), max.data(), count, target.terms, out.scale);
  } else {
    (target.symmetric ? SymmetricScales : AsymmetricScales)(target, min, max, out.scale);
  }
  RoundScales(target.scale_type, out.scale, count);
  if (!target.symmetric) ZeroPoints(target, min, out.scale, out.zero_point);
  if (count > 0 && first_group + count == target.grid.groups() &&
      target.short_block_start() < target.grid.elements()) {
    out.scale[count - 1] = std::max(out.scale[count - 1], rule.floor);
  }
}

float ComputeTensorScale(const Side& target, float min, float max) {
  return target.format->scales->compute_tensor_scale(min, max, target.terms.weights);
}

void AddSharedZeroPoint(const Side& target, Parameters& parameters) {
  if (target.symmetric && target.format->integer && target.supply.scale == Supply::kComputed) {
    parameters.zero_point = {SymmetricZeroPoint(target)};
  }
}

}  // namespace quantwire::kernels
