// The public structs to and from those of the kernels.

#pragma once

#include "quantwire/kernels/converter.h"
#include "quantwire/stream.h"

namespace quantwire::internal {

kernels::Encoding ToKernels(Encoding from);

Encoding FromKernels(kernels::Encoding from);
ResultHeader FromKernels(const kernels::Result& from);
Report FromKernels(kernels::Report from);

}  // namespace quantwire::internal
