// Takes the planes of a frame's interleaved channels, which numpy would copy a byte at a time.

#pragma once

#include <nanobind/nanobind.h>

namespace quantwire::python {

// Copies `x` to the contiguous `out` if it has long rows of bytes that lie 3 or 4 apart. Returns
// whether it did.
bool CopyPlanes(nanobind::handle out, nanobind::handle x);

}  // namespace quantwire::python
