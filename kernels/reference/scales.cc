#include "kernels/reference/scales.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/reference/embeddings.h"
#include "kernels/reference/formats.h"
#include "kernels/reference/rounding.h"

namespace quantwire::reference {
namespace {

float MxScale(float amax, const Minifloat& element) {
  const int exponent = amax == 0 ? -127 : std::ilogb(amax) - std::ilogb(element.largest);
  return std::ldexp(1.0f, std::max(exponent, -127));
}

float CompressedTensorsMxScale(float amax, const Minifloat& element, const std::string& type) {
  if (type == "float16") {
    if (amax < 0.75f * 0x1p-14f) return 1;
    amax = std::max(amax, 0x1p-14f);
  }
  if (amax == 0) return MxScale(amax, element);
  const int exponent = std::ilogb(amax);
  const bool rises = std::ldexp(amax, -exponent) >= 1.75f && exponent < 127;
  return MxScale(rises ? 2 * amax : amax, element);
}

float Nvfp4TensorScale(const kernels::Statistics& statistics, const std::string& type) {
  float amax = 0;
  for (const float min : statistics.min) amax = std::max(amax, -min);
  for (const float max : statistics.max) amax = std::max(amax, max);
  const float scale = RoundTo(type, RoundTo(type, 1 / amax) * 2688);
  return std::isinf(scale) ? 1 : scale;
}

float Nvfp4Scale(float amax, float tensor_scale, const std::string& type) {
  const float exact = RoundTo(type, amax / 6) * tensor_scale;
  const float scale = kE4m3.Decode(kE4m3.Encode(exact, /*saturate=*/true));
  return scale == 0 ? 0.125f : scale;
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

float Epsilon(const std::string& type) {
  return type == "float16" ? 0x1p-10f : (type == "bfloat16" ? 0x1p-7f : 0x1p-23f);
}

void AddAsymmetricCompressedTensorsGroup(float lo, float hi, const kernels::Encoding& target,
                                         kernels::Parameters& parameters) {
  const std::string& type = target.scale_dtype;
  const float half = target.dtype == "int8" ? 128 : 8;
  const float width = hi == lo ? 0 : NarrowScale(std::min(hi - lo, FLT_MAX), target);
  const float scale = RoundTo(type, width / (2 * half - 1));
  const float exact = RoundTo(type, -half - RoundTo(type, lo / scale));
  const float zero = std::isnan(exact) ? 0 : std::rint(std::clamp(exact, -half, half - 1));
  parameters.scale.push_back(scale == 0 ? Epsilon(type) : scale);
  parameters.zero_point.push_back(static_cast<int32_t>(zero) + (target.dtype == "uint4" ? 8 : 0));
}

void AddCompressedTensorsGroup(float amax, const kernels::Encoding& target,
                               kernels::Parameters& parameters) {
  const float steps =
      target.dtype == "float8_e4m3fn" ? 448 : (target.dtype == "int8" ? 127.5f : 7.5f);
  const bool vanishes = RoundTo(target.scale_dtype, amax / steps) == 0;
  parameters.scale.push_back(vanishes ? Epsilon(target.scale_dtype)
                                      : NarrowScale(amax / steps, target));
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
  return std::copysign(RoundTo(encoding.scale_dtype, magnitude), scale);
}

kernels::Parameters ComputeParameters(const kernels::Statistics& statistics,
                                      const kernels::Encoding& target) {
  const Format& format = FindFormat(target.dtype);
  const std::string& type = target.scale_dtype;
  const bool checkpoint = target.profile == "compressed-tensors";
  kernels::Parameters parameters;
  std::vector<float> tensor_scale = target.parameters.tensor_scale;
  if (format.family == Family::kNvfp4 && tensor_scale.empty() && !statistics.min.empty()) {
    parameters.tensor_scale = tensor_scale = {Nvfp4TensorScale(statistics, type)};
  }
  for (size_t group = 0; group < statistics.min.size(); ++group) {
    const float lo = std::min(statistics.min[group], 0.0f);
    const float hi = std::max(statistics.max[group], 0.0f);
    const float amax = std::max(std::abs(lo), std::abs(hi));
    if (HasFloatRange(target.profile)) {
      const bool around_zero =
          target.symmetric.value_or(false) || statistics.min[group] > statistics.max[group];
      AddFloatRange(around_zero ? 0 - amax : statistics.min[group],
                    around_zero ? amax : statistics.max[group], parameters);
    } else if (format.family == Family::kNvfp4) {
      parameters.scale.push_back(Nvfp4Scale(amax, tensor_scale[0], type));
    } else if (checkpoint && format.family == Family::kMx) {
      parameters.scale.push_back(CompressedTensorsMxScale(amax, format.minifloat, type));
    } else if (checkpoint && !target.symmetric.value_or(true)) {
      AddAsymmetricCompressedTensorsGroup(lo, hi, target, parameters);
    } else if (checkpoint) {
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
