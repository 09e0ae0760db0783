// Each profile's rule for one integer code.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/reference/formats.h"

namespace quantwire::reference {

// The parameters of one group. Whichever of scale and multiplier was not given is the other's
// reciprocal.
struct Group {
  float scale = 1;
  float multiplier = 1;
  int32_t zero_point = 0;
  std::optional<float> offset{};
  float min = 0;
  float max = 0;
};

struct Range {
  int64_t low = 0;
  int64_t high = 0;
};

// The codes of an integer type that the profile writes.
Range CodeRange(const Format& format, std::string_view profile);

// `x / scale`, as the target's profile rounds it.
float Divide(float x, float scale, const kernels::Encoding& target);

// The code of a value other than NaN, before it is clamped.
double Quantize(float x, const Group& group, const kernels::Encoding& target);

int64_t NanCode(std::string_view profile, const Group& group, Range range);

// Whether the profile goes from integer to integer without a float between.
bool RequantizesDirectly(std::string_view profile);

// The new code, before it is clamped.
double Requantize(std::string_view profile, int64_t code, const Group& from, const Group& to);

}  // namespace quantwire::reference
