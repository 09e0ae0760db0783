// How a group's parameters follow from the range of its values.

#pragma once

#include <string_view>

#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::reference {

// Every array that the target has holds one value per group, a symmetric zero point included.
kernels::Parameters ComputeParameters(const kernels::Statistics& statistics,
                                      const kernels::Encoding& target, std::string_view profile);

// `scale` in the encoding's `scale_dtype`.
float NarrowScale(float scale, const kernels::Encoding& encoding);

}  // namespace quantwire::reference
