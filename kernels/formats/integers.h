// Integers of 2 to 32 bits, under each profile's rules.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/formats/float_ranges.h"
#include "kernels/formats/format.h"
#include "kernels/formats/rescale.h"
#include "kernels/formats/rounding.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

template <class Code>
Loop Quantizing(Rounding rounding) {
  using enum Rounding;
  if (rounding == kDivideEven) return Quantize<Code, kDivideEven>;
  if (rounding == kDivideAway) return Quantize<Code, kDivideAway>;
  if (rounding == kMultiplyEven) return Quantize<Code, kMultiplyEven>;
  if constexpr (sizeof(Code) == 1) {
    if (rounding == kDivideAddHalf) return Quantize<Code, kDivideAddHalf>;
    if (rounding == kMultiplyAway) return Quantize<Code, kMultiplyAway>;
    if (rounding == kMultiplyAddEven) return Quantize<Code, kMultiplyAddEven>;
    if (rounding == kFusedEven) return Quantize<Code, kFusedEven>;
    if (rounding == kRangeShare) return EncodeInRange<Code, false>;
    if (rounding == kRangeSteps) return EncodeInRange<Code, true>;
  }
  if constexpr (std::is_same_v<Code, int8_t>) {
    if (rounding == kDivideFloat16) return Quantize<Code, kDivideFloat16>;
    if (rounding == kDivideBfloat16) return Quantize<Code, kDivideBfloat16>;
    if (rounding == kDivideAddEven) return Quantize<Code, kDivideAddEven>;
    if (rounding == kDivideAddFloat16) return Quantize<Code, kDivideAddFloat16>;
    if (rounding == kDivideAddBfloat16) return Quantize<Code, kDivideAddBfloat16>;
  }
  return nullptr;
}

template <>
inline Loop Quantizing<int32_t>(Rounding rounding) {
  using enum Rounding;
  if (rounding == kDivideEven) return QuantizeToInt32<kDivideEven>;
  return rounding == kMultiplyEven ? QuantizeToInt32<kMultiplyEven> : nullptr;
}

template <class Code>
Loop Dequantizing(Decoding decoding) {
  if constexpr (sizeof(Code) == 1) {
    if (decoding == Decoding::kRangeShare) return DecodeInRange<Code, false>;
    if (decoding == Decoding::kRangeSteps) return DecodeInRange<Code, true>;
  }
  return decoding == Decoding::kFused ? Dequantize<Code, true> : Dequantize<Code, false>;
}

// The loops hold each code in a `Code`.
template <class Code>
constexpr Format Integers(std::string_view name, int bits, bool is_signed) {
  const int64_t low = is_signed ? -(int64_t{1} << (bits - 1)) : 0;
  return {.name = name,
          .unit_elements = bits < 8 ? 8 / bits : 1,
          .unit_bytes = sizeof(Code),
          .scales = &kProfileScales,
          .integer = true,
          .low = static_cast<int32_t>(low),
          .high = static_cast<int32_t>(low + (int64_t{1} << bits) - 1),
          .decoder = Dequantizing<Code>,
          .encoder = Quantizing<Code>,
          .rescale = Rescale<Code>};
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
