#include "kernels/reference/scales.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>

#include "kernels/reference/embeddings.h"
#include "kernels/reference/formats.h"
#include "kernels/reference/rounding.h"

namespace quantwire::reference {
namespace {

float MxScale(float amax, const Minifloat& element) {
  const int exponent = amax == 0 ? -127 : std::ilogb(amax) - std::ilogb(element.largest);
  return std::ldexp(1.0f, std::max(exponent, -127));
}

// Keeps a computed scale and its reciprocal finite and not zero.
float Usable(float scale, bool all_zero, const kernels::Encoding& target, bool pytorch) {
  if (pytorch) scale = std::max(scale, 0x1p-23f);
  if (all_zero && !pytorch) return 1;
  return NarrowScale(std::clamp(scale, 0x1p-126f, 0x1p126f), target);
}

void AddFloatRange(float min, float max, kernels::Parameters& parameters) {
  const bool too_wide = std::isinf(max - min);
  parameters.min.push_back(too_wide ? std::max(min, -0x1p126f) : min);
  parameters.max.push_back(too_wide ? std::min(max, 0x1p126f) : max);
}

void AddCompressedTensorsGroup(float amax, const kernels::Encoding& target,
                               kernels::Parameters& parameters) {
  const float steps =
      target.dtype == "float8_e4m3fn" ? 448 : (target.dtype == "int8" ? 127.5f : 7.5f);
  float epsilon = 0x1p-23f;
  if (target.scale_dtype == "float16") epsilon = 0x1p-10f;
  if (target.scale_dtype == "bfloat16") epsilon = 0x1p-7f;
  const bool vanishes = RoundToScaleType(amax / steps, target) == 0;
  parameters.scale.push_back(vanishes ? epsilon : NarrowScale(amax / steps, target));
  parameters.zero_point.push_back(target.dtype == "uint4" ? 8 : 0);
}

void AddIntegerGroup(float lo, float hi, const kernels::Encoding& target,
                     kernels::Parameters& parameters) {
  const std::string& profile = target.profile;
  const Format& format = FindFormat(target.dtype);
  const Range range = CodeRange(format, profile);
  const auto qmin = static_cast<float>(range.low);
  const auto qmax = static_cast<float>(range.high);
  const bool pytorch = profile.starts_with("pytorch");
  const float amax = std::max(-lo, hi);

  if (profile == "ncnn") {
    parameters.multiplier.push_back(amax == 0 ? 1 : std::min(127 / amax, 0x1p126f));
  } else if (target.symmetric.value_or(range.low < 0)) {
    const int32_t half = 1 << (format.bits - 1);
    const float steps = pytorch ? (qmax - qmin) / 2 : static_cast<float>(half - 1);
    parameters.scale.push_back(Usable(amax / steps, amax == 0, target, pytorch));
    parameters.zero_point.push_back(range.low < 0 ? 0 : half);
  } else {
    const float steps = qmax - qmin;
    const float exact = std::isinf(hi - lo) ? (hi / 2 - lo / 2) / (steps / 2) : (hi - lo) / steps;
    const float scale = Usable(exact, amax == 0, target, pytorch);
    const float zero = pytorch ? qmin - std::rint(lo / scale) : qmin - lo / scale;
    parameters.scale.push_back(scale);
    parameters.zero_point.push_back(static_cast<int32_t>(std::rint(std::clamp(zero, qmin, qmax))));
  }
}

}  // namespace

float NarrowScale(float scale, const kernels::Encoding& encoding) {
  float magnitude = std::abs(scale);
  if (encoding.scale_dtype == "float16") magnitude = std::clamp(magnitude, 0x1p-24f, 65504.0f);
  if (encoding.scale_dtype == "bfloat16") magnitude = std::clamp(magnitude, 0x1p-133f, 0x1.FEp127f);
  return std::copysign(RoundToScaleType(magnitude, encoding), scale);
}

kernels::Parameters ComputeParameters(const kernels::Statistics& statistics,
                                      const kernels::Encoding& target) {
  const Format& format = FindFormat(target.dtype);
  kernels::Parameters parameters;
  for (size_t group = 0; group < statistics.min.size(); ++group) {
    const float lo = std::min(statistics.min[group], 0.0f);
    const float hi = std::max(statistics.max[group], 0.0f);
    const float amax = std::max(std::abs(lo), std::abs(hi));
    if (HasFloatRange(target.profile)) {
      const bool around_zero =
          target.symmetric.value_or(false) || statistics.min[group] > statistics.max[group];
      AddFloatRange(around_zero ? 0 - amax : statistics.min[group],
                    around_zero ? amax : statistics.max[group], parameters);
    } else if (target.profile == "compressed-tensors") {
      AddCompressedTensorsGroup(amax, target, parameters);
    } else if (format.family == Family::kInteger) {
      AddIntegerGroup(lo, hi, target, parameters);
    } else if (format.family == Family::kNf4) {
      parameters.scale.push_back(amax);
    } else if (format.family == Family::kMx) {
      parameters.scale.push_back(MxScale(amax, format.minifloat));
    } else {
      const auto largest = static_cast<float>(format.minifloat.largest);
      parameters.scale.push_back(Usable(amax / largest, amax == 0, target, /*pytorch=*/false));
    }
  }
  return parameters;
}

}  // namespace quantwire::reference
