// The formats of ggml that search for their scales.

#pragma once

#include <cstdint>
#include <span>

#include "kernels/reference/formats.h"
#include "quantwire/kernels/converter.h"

namespace quantwire::reference {

float DecodeSearched(const Format& format, kernels::Bytes bytes, int64_t index);

// As EncodeGgml.
void EncodeSearched(const Format& format, std::span<const float> row,
                    std::span<const float> importance, kernels::MutableBytes bytes,
                    kernels::Report& report);

}  // namespace quantwire::reference
