#include "kernels/reference/rounding.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

namespace quantwire::reference {
namespace {

// gemmlowp's fixed-point product, which rounds twice.
double LiteRtProduct(int64_t value, double ratio) {
  int exponent = 0;
  int64_t multiplier = std::llround(std::ldexp(std::frexp(ratio, &exponent), 31));
  if (multiplier == int64_t{1} << 31) {
    multiplier /= 2;
    ++exponent;
  }
  if (exponent < -31) return 0;
  const double shifted = std::ldexp(static_cast<double>(value), std::max(exponent, 0));
  const auto saturated = static_cast<int64_t>(std::clamp<double>(shifted, INT32_MIN, INT32_MAX));
  const int64_t high = (saturated * multiplier + (int64_t{1} << 30)) >> 31;
  return std::round(std::ldexp(static_cast<double>(high), std::min(exponent, 0)));
}

}  // namespace

Range CodeRange(const Format& format, std::string_view profile) {
  const bool narrow = format.name == "int8" && (profile == "ncnn" || profile == "odp");
  return {narrow ? -127 : format.lowest, format.highest};
}

float Divide(float x, float scale, const kernels::Encoding& target) {
  const float quotient = x / scale;
  if (target.profile != "compressed-tensors") return quotient;
  return RoundTo(target.scale_dtype, quotient);
}

double Quantize(float x, const Group& group, const kernels::Encoding& target) {
  const std::string& profile = target.profile;
  const float s = group.scale;
  const float m = group.multiplier;
  const double z = group.zero_point;
  if (profile == "compressed-tensors" && !target.symmetric.value_or(true)) {
    const double middle = target.dtype == "uint4" ? 8 : 0;
    const float sum = Divide(x, s, target) + static_cast<float>(z - middle);
    return std::rint(RoundTo(target.scale_dtype, sum)) + middle;
  }
  if (profile == "onnx" || profile == "odp" || profile == "compressed-tensors") {
    return std::rint(Divide(x, s, target)) + z;
  }
  if (profile == "ncnn") return std::round(x * m);
  if (profile == "litert") return std::round(x / s) + z;
  if (profile == "pytorch" || profile == "xnnpack") return std::rint(x * m) + z;
  if (profile == "pytorch-eager") {
    const auto zero = static_cast<float>(z);
    const bool per_tensor = !target.granularity.axis && target.granularity.block_shape.empty();
    return std::rint(per_tensor ? std::fma(x, m, zero) : x * m + zero);
  }
  if (profile == "ra8") {
    const float v = x / s;
    return std::trunc(v >= 0 ? v + 0.5f : v - 0.5f) + z;
  }
  throw std::invalid_argument("the reference cannot quantize under " + profile);
}

int64_t NanCode(std::string_view profile, const Group& group, Range range) {
  if (profile == "onnx" || profile == "odp") return range.low;
  return std::clamp<int64_t>(group.zero_point, range.low, range.high);
}

bool RequantizesDirectly(std::string_view profile) {
  return profile == "mindspore" || profile == "litert" || profile == "xnnpack";
}

double Requantize(std::string_view profile, int64_t code, const Group& from, const Group& to) {
  const int64_t v = code - from.zero_point;
  const double ratio = double{from.scale} / double{to.scale};
  if (profile == "mindspore") return std::round(ratio * static_cast<double>(v)) + to.zero_point;
  if (profile == "litert") return LiteRtProduct(v, ratio) + to.zero_point;
  const int64_t multiplier = std::llrint(256 * (from.scale / to.scale));
  return static_cast<double>((v * multiplier + 128) >> 8) + to.zero_point;
}

}  // namespace quantwire::reference
