// ggml's blocks of 32 elements, which hold their own scales.

#pragma once

#include <cstdint>
#include <span>

#include "kernels/reference/formats.h"
#include "quantwire/kernels/converter.h"

namespace quantwire::reference {

float DecodeGgml(const Format& format, kernels::Bytes bytes, int64_t index);

// Writes into zeroed bytes, and adds the clipped values to the report.
void EncodeGgml(const Format& format, std::span<const float> values, kernels::MutableBytes bytes,
                kernels::Report& report);

}  // namespace quantwire::reference
