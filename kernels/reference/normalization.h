// What a Normalization does to the values of a slice.

#pragma once

#include <vector>

#include "kernels/reference/groups.h"
#include "quantwire/kernels/encoding.h"

namespace quantwire::reference {

bool Normalizes(const kernels::Normalization& normalization);

std::vector<float> Normalize(std::vector<float> values, const Shape& shape,
                             const kernels::Normalization& normalization);

}  // namespace quantwire::reference
