// ggml's blocks, which hold their own scales.

#pragma once

#include <cstdint>
#include <span>

#include "kernels/reference/formats.h"
#include "quantwire/kernels/converter.h"

namespace quantwire::reference {

float DecodeGgml(const Format& format, kernels::Bytes bytes, int64_t index);

// Writes one row into zeroed bytes, and adds the clipped values to the report. `importance` is
// empty, or as long as the row.
void EncodeGgml(const Format& format, std::span<const float> values,
                std::span<const float> importance, kernels::MutableBytes bytes,
                kernels::Report& report);

}  // namespace quantwire::reference
