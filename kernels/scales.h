// Computing a group's scale and zero point from its range.

#pragma once

#include <cstdint>
#include <span>

#include "kernels/plan.h"

namespace quantwire::kernels {

// The nearest positive value that a scale of this type can have, with the sign of `scale`.
float RoundScale(ScaleType type, float scale);

// The zero point of every group where the target's scales are symmetric.
int32_t SymmetricZeroPoint(const Side& target);

// Fills `scale` with the scales (or multipliers) of the groups from `first_group` on, and
// `zero_point` too unless they are symmetric. A group with no values has min > max.
void ComputeScales(const Side& target, int64_t first_group, std::span<const float> min,
                   std::span<const float> max, float* scale, int32_t* zero_point);

// Computed values in the fields that the target keeps them in. A symmetric target's one zero point
// goes with the first of its groups.
Parameters AsParameters(const Side& target, std::span<const float> scale,
                        std::span<const int32_t> zero_point, bool first);

}  // namespace quantwire::kernels
