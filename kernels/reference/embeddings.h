// The codes of vector stores: 256 steps between a float minimum and maximum, and single bits.

#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/reference/groups.h"
#include "kernels/reference/rounding.h"

namespace quantwire::reference {

// Whether the profile's integers have a `min` and a `max` in place of a scale and a zero point.
bool HasFloatRange(std::string_view profile);

// The step, from 0 to 255, that holds `x`.
int64_t StepOf(std::string_view profile, float x, const Group& group);
float MiddleOfStep(std::string_view profile, int64_t step, const Group& group);

// Where the element at `position` lies in a tensor of bits, counted from the lowest bit up.
int64_t BitIndex(std::string_view profile, const Shape& shape, int64_t position);

}  // namespace quantwire::reference
