// Gathers the loops into the table of the instruction set whose vector layer was included before.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/loops/embeddings.h"
#include "kernels/loops/floats.h"
#include "kernels/loops/ggml.h"
#include "kernels/loops/groups.h"
#include "kernels/loops/integers.h"
#include "kernels/loops/loops.h"
#include "kernels/loops/minifloats.h"
#include "kernels/loops/nf4.h"
#include "kernels/loops/packing.h"
#include "kernels/loops/rescale.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

// A format's two directions. The encoder is null for one that is only read.
struct Codec {
  Loop decode;
  Loop encode;
};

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
  }
  return nullptr;
}

template <class Code>
Loop Dequantizing(Decoding decoding) {
  if constexpr (sizeof(Code) == 1) {
    if (decoding == Decoding::kRangeShare) return DecodeInRange<Code, false>;
    if (decoding == Decoding::kRangeSteps) return DecodeInRange<Code, true>;
  }
  return decoding == Decoding::kFused ? Dequantize<Code, true> : Dequantize<Code, false>;
}

template <class Code>
Codec IntegerCodec(Rounding rounding, Decoding decoding) {
  return {Dequantizing<Code>(decoding), Quantizing<Code>(rounding)};
}

template <const Minifloat& kType>
Loop RoundingTwice(Rounding rounding) {
  using enum Rounding;
  if (rounding == kDivideFloat16) return EncodeMinifloats<kType, kDivideFloat16>;
  if (rounding == kDivideBfloat16) return EncodeMinifloats<kType, kDivideBfloat16>;
  return EncodeMinifloats<kType>;
}

template <Format kFormat>
inline constexpr Codec kHalfCodec = {DecodeFloats<kFormat>, EncodeHalves<kFormat>};
template <const Minifloat& kType>
inline constexpr Codec kMinifloatCodec = {DecodeMinifloats<kType>, EncodeMinifloats<kType>};
template <int kBits, bool kHasMin>
inline constexpr Codec kGgmlCodec = {DecodeGgml<GgmlLayout<kBits, kHasMin>>,
                                     EncodeGgml<GgmlLayout<kBits, kHasMin>>};

inline Codec CodecOf(Format format, Rounding rounding, Decoding decoding) {
  const bool divides = rounding == Rounding::kDivideEven;
  // clang-format off
  switch (format) {
    case Format::kFloat64:  return {DecodeFloats<Format::kFloat64>, nullptr};
    case Format::kFloat32:  return {DecodeFloats<Format::kFloat32>, DecodeFloats<Format::kFloat32>};
    case Format::kFloat16:  return kHalfCodec<Format::kFloat16>;
    case Format::kBfloat16: return kHalfCodec<Format::kBfloat16>;
    case Format::kInt32:    return {Dequantize<int32_t, false>, nullptr};
    case Format::kInt16:    return IntegerCodec<int16_t>(rounding, decoding);
    case Format::kUint16:   return IntegerCodec<uint16_t>(rounding, decoding);
    case Format::kInt8:     return IntegerCodec<int8_t>(rounding, decoding);
    case Format::kUint8:    return IntegerCodec<uint8_t>(rounding, decoding);
    case Format::kE4m3fn:   return {DecodeMinifloats<kE4m3fn>, RoundingTwice<kE4m3fn>(rounding)};
    case Format::kE4m3fnuz: return kMinifloatCodec<kE4m3fnuz>;
    case Format::kE5m2:     return kMinifloatCodec<kE5m2>;
    case Format::kE5m2fnuz: return kMinifloatCodec<kE5m2fnuz>;
    case Format::kE2m1:     return kMinifloatCodec<kE2m1>;
    case Format::kE2m1Ocp:  return kMinifloatCodec<kE2m1Ocp>;
    case Format::kNf4:      return {DecodeNf4, divides ? EncodeNf4<true> : EncodeNf4<false>};
    case Format::kQ80:      return kGgmlCodec<8, false>;
    case Format::kQ40:      return kGgmlCodec<4, false>;
    case Format::kQ41:      return kGgmlCodec<4, true>;
    case Format::kQ50:      return kGgmlCodec<5, false>;
    case Format::kQ51:      return kGgmlCodec<5, true>;
    case Format::kBit:      return {DecodeSigns, EncodeSigns};
  }
  // clang-format on
  return {};
}

inline Loop DecoderOf(Format format, Decoding decoding) {
  return CodecOf(format, {}, decoding).decode;
}

inline Loop EncoderOf(Format format, Rounding rounding) {
  return CodecOf(format, rounding, {}).encode;
}

inline constexpr Loops kLoops = {
    .decoder = DecoderOf,
    .encoder = EncoderOf,
    .shift = Shift,
    .rescale = Rescale,
    .look_up = LookUp,
    .pack = Pack,
    .unpack = Unpack,
    .spread = Spread,
    .range_of_rows = RangeOfRows,
    .range_of_columns = RangeOfColumns,
    .count_non_finite = CountNonFinite,
    .fence = Fence,
};

}  // namespace quantwire::kernels::QUANTWIRE_ISA
