// Every format, and the other loops, of the instruction set whose vector layer was included before.

#pragma once

#include <cstdint>

#include "kernels/formats/bit.h"
#include "kernels/formats/floats.h"
#include "kernels/formats/format.h"
#include "kernels/formats/ggml.h"
#include "kernels/formats/integers.h"
#include "kernels/formats/iq4.h"
#include "kernels/formats/kquants.h"
#include "kernels/formats/minifloats.h"
#include "kernels/formats/mx.h"
#include "kernels/formats/nf4.h"
#include "kernels/formats/nvfp4.h"
#include "kernels/formats/rescale.h"
#include "kernels/isa/groups.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/normalizing.h"
#include "kernels/isa/packing.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

inline constexpr Format kFormats[] = {
    PlainFloats<Float::k32>("float32"),
    PlainFloats<Float::k16>("float16"),
    PlainFloats<Float::kBrain16>("bfloat16"),
    PlainFloats<Float::k64>("float64"),
    Integers<int8_t>("int8", 8, /*is_signed=*/true),
    Integers<uint8_t>("uint8", 8, /*is_signed=*/false),
    Integers<int16_t>("int16", 16, /*is_signed=*/true),
    Integers<uint16_t>("uint16", 16, /*is_signed=*/false),
    Integers<int32_t>("int32", 32, /*is_signed=*/true),
    Integers<int8_t>("int4", 4, /*is_signed=*/true),
    Integers<int8_t>("uint4", 4, /*is_signed=*/false),
    Integers<int8_t>("int2", 2, /*is_signed=*/true),
    Integers<int8_t>("uint2", 2, /*is_signed=*/false),
    Minifloats<kE4m3fn>("float8_e4m3fn", RoundingTwice<kE4m3fn>),
    Minifloats<kE4m3fnuz>("float8_e4m3fnuz"),
    Minifloats<kE5m2>("float8_e5m2"),
    Minifloats<kE5m2fnuz>("float8_e5m2fnuz"),
    Minifloats<kE2m1>("float4_e2m1fn"),
    Microscaled<kE2m1Ocp>("mxfp4", &kCheckpointMxfp4),
    Microscaled<kE4m3fn>("mxfp8_e4m3", &kCheckpointMxfp8),
    Microscaled<kE5m2>("mxfp8_e5m2"),
    NormalFloats("nf4"),
    GgmlBlocks<8, /*kStoresMin=*/false>("q8_0"),
    GgmlBlocks<4, /*kStoresMin=*/false>("q4_0"),
    GgmlBlocks<4, /*kStoresMin=*/true>("q4_1"),
    GgmlBlocks<5, /*kStoresMin=*/false>("q5_0"),
    GgmlBlocks<5, /*kStoresMin=*/true>("q5_1"),
    Signs("bit"),
    search::Searched<search::Q2K>("q2_k"),
    search::Searched<search::Q3K>("q3_k"),
    search::Searched<search::Q4K>("q4_k"),
    search::Searched<search::Q5K>("q5_k"),
    search::Searched<search::Q6K>("q6_k"),
    search::Searched<search::Iq4Nl>("iq4_nl"),
    search::Searched<search::Iq4Xs>("iq4_xs"),
    Nvfp4("nvfp4"),
};

inline constexpr Loops kLoops = {
    .formats = kFormats,
    .format_count = sizeof kFormats / sizeof(Format),
    .shift = Shift,
    .look_up = LookUp,
    .pack = Pack,
    .unpack = Unpack,
    .spread = Spread,
    .ranges = kFormats[0].ranges,
    .standardize = Standardize,
    .add_squares = AddSquares,
    .divide_by_length = DivideByLength,
    .fence = Fence,
};

}  // namespace quantwire::kernels::QUANTWIRE_ISA
