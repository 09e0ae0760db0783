// Computing a group's scale and zero point from its range.

#pragma once

#include <cstdint>
#include <span>

#include "kernels/plan/side.h"

namespace quantwire::kernels {

// The nearest positive value that a scale of this type can have, with the sign of `scale`.
float RoundScale(ScaleType type, float scale);
void RoundScales(ScaleType type, float* scales, int64_t count);

// The zero point of every group where the target's scales are symmetric.
int32_t SymmetricZeroPoint(const Side& target);

// Where computed parameters lie, from some group on. Only those that the target computes are used.
using Computed = PerArray<float*, int32_t*>;

// Computes the parameters of the groups from `first_group` on. One with no values has min > max.
void ComputeScales(const Side& target, int64_t first_group, std::span<const float> min,
                   std::span<const float> max, const Computed& out);

// From the range of the whole tensor, for a format that has one.
float ComputeTensorScale(const Side& target, float min, float max);

// Gives the first of a target's computed groups the zero point that all share, if there is one.
void AddSharedZeroPoint(const Side& target, Parameters& parameters);

}  // namespace quantwire::kernels
