// Computing a group's scale and zero point from its range.

#pragma once

#include <cstdint>
#include <span>

#include "kernels/side.h"

namespace quantwire::kernels {

// The nearest positive value that a scale of this type can have, with the sign of `scale`.
float RoundScale(ScaleType type, float scale);

// The zero point of every group where the target's scales are symmetric.
int32_t SymmetricZeroPoint(const Side& target);

// Where computed parameters lie, from some group on. Only those that the target computes are used.
struct Arrays {
  float* scale;
  int32_t* zero_point;
  float* offset;
};

// Computes the parameters of the groups from `first_group` on. One with no values has min > max.
void ComputeScales(const Side& target, int64_t first_group, std::span<const float> min,
                   std::span<const float> max, Arrays out);

// Computed values in the fields that the target keeps them in. A symmetric target's one zero point
// goes with the first of its groups.
Parameters AsParameters(const Side& target, Arrays arrays, int64_t count, bool first);

}  // namespace quantwire::kernels
