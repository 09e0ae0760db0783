#pragma once

#include <array>
#include <optional>

#include "kernels/isa/loops.h"

namespace quantwire::kernels {

// The table that gives these codes, which are those of the 256 inputs in rising order. The first
// `before` and the last `after` of them were clipped, and not all. Nothing, if the codes stray
// further from a line than rounding can take them.
std::optional<ByteTable> FitByteTable(const std::array<int, 256>& codes, bool signed_inputs,
                                      int before, int after);

}  // namespace quantwire::kernels
