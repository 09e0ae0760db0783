// How a group's parameters follow from the range of its values.

#pragma once

#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::reference {

// Every array that the target has holds one value per group, a symmetric zero point included.
// Here and in rounding.h, `scale_dtype` is the type T that compressed-tensors rounds to, even for a
// block format.
kernels::Parameters ComputeParameters(const kernels::Statistics& statistics,
                                      const kernels::Encoding& target);

// `scale` in the encoding's `scale_dtype`, still finite and not zero.
float NarrowScale(float scale, const kernels::Encoding& encoding);

}  // namespace quantwire::reference
