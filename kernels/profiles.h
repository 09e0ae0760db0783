// The runtimes' rules, in one table. docs/arithmetic.md gives each as a formula.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/loops/loops.h"
#include "kernels/types.h"

namespace quantwire::kernels {

// How a group's scale is computed from its values.
enum class Scaling : uint8_t {
  kPlain,
  kObserver,    // as by PyTorch's MinMaxObserver
  kWeightType,  // as by compressed-tensors: symmetric, with scale and quotient in the source's type
};

struct Profile {
  std::string_view name;

  // The types that it quantizes to, dequantizes from, and casts between.
  TypeSet quantizes{};
  TypeSet dequantizes{};
  TypeSet casts{};

  Rounding rounding = Rounding::kDivideEven;
  std::optional<Rounding> rounding_per_group{};  // where that differs from per tensor
  bool nan_to_lowest = false;                    // otherwise to the zero point
  bool narrow_int8 = false;                      // -127 to 127
  bool positive_scale = false;                   // when quantizing
  bool stores_multiplier = false;                // and no zero point
  bool low_bit_first = false;                    // in the type "bit"
  Scaling scaling = Scaling::kPlain;
  Decoding decoding = Decoding::kPlain;  // kFused is per tensor, and spares the last count % 8

  // Its own rule from integers to integers. Other pairs are dequantized and quantized.
  Rescaling rescaling = Rescaling::kNone;
  TypeSet rescales_from{};
  TypeSet rescales_to{};

  // Whether its integers have a `min` and `max` in place of a scale and a zero point.
  bool has_ranges() const {
    return rounding == Rounding::kRangeShare || rounding == Rounding::kRangeSteps;
  }
};

inline constexpr TypeSet kByteIntegers = TypeSet::Of("int8", "uint8");
inline constexpr TypeSet kMobileIntegers = kByteIntegers | TypeSet::Of("int16");
inline constexpr TypeSet kIntegers =
    kMobileIntegers | TypeSet::Of("uint16", "int4", "uint4", "int2", "uint2");
inline constexpr TypeSet kCheckpointTypes = TypeSet::Of("int8", "int4", "uint4", "float8_e4m3fn");

// The first is the default.
inline constexpr Profile kProfiles[] = {
    {.name = "onnx",
     .quantizes = TypeSet::All(),
     .dequantizes = TypeSet::All(),
     .casts = TypeSet::All(),
     .nan_to_lowest = true},
    {.name = "ncnn",
     .quantizes = TypeSet::Of("int8"),
     .dequantizes = TypeSet::Of("int8", "int32"),
     .rounding = Rounding::kMultiplyAway,
     .narrow_int8 = true,
     .stores_multiplier = true},
    {.name = "one", .dequantizes = kMobileIntegers},
    {.name = "one-neon", .dequantizes = kMobileIntegers, .decoding = Decoding::kFused},
    {.name = "mindspore",
     .dequantizes = TypeSet::Of("int8"),
     .rescaling = Rescaling::kDoubleRatio,
     .rescales_from = TypeSet::Of("int8"),
     .rescales_to = TypeSet::Of("int8")},
    {.name = "odp",
     .quantizes = kByteIntegers,
     .dequantizes = kByteIntegers,
     .casts = TypeSet::Of("float32", "float16"),
     .nan_to_lowest = true,
     .narrow_int8 = true},
    {.name = "ra8",
     .quantizes = kByteIntegers,
     .dequantizes = kByteIntegers,
     .rounding = Rounding::kDivideAddHalf,
     .positive_scale = true},
    {.name = "pytorch",
     .quantizes = kIntegers,
     .dequantizes = kIntegers | TypeSet::Of("int32"),
     .rounding = Rounding::kMultiplyEven,
     .scaling = Scaling::kObserver},
    {.name = "pytorch-eager",
     .quantizes = kByteIntegers,
     .dequantizes = kByteIntegers,
     .rounding = Rounding::kFusedEven,
     .rounding_per_group = Rounding::kMultiplyAddEven,
     .scaling = Scaling::kObserver},
    {.name = "xnnpack",
     .quantizes = kByteIntegers,
     .dequantizes = kByteIntegers,
     .rounding = Rounding::kMultiplyEven,
     .rescaling = Rescaling::kFixedPoint8,
     .rescales_from = kByteIntegers,
     .rescales_to = kByteIntegers},
    {.name = "litert",
     .quantizes = kMobileIntegers,
     .dequantizes = kMobileIntegers | TypeSet::Of("int32"),
     .rounding = Rounding::kDivideAway,
     .rescaling = Rescaling::kFixedPoint31,
     .rescales_from = kMobileIntegers | TypeSet::Of("int32"),
     .rescales_to = kMobileIntegers},
    {.name = "faiss",
     .quantizes = TypeSet::Of("uint8", "bit"),
     .dequantizes = TypeSet::Of("uint8", "bit"),
     .rounding = Rounding::kRangeShare,
     .low_bit_first = true,
     .decoding = Decoding::kRangeShare},
    {.name = "sentence-transformers",
     .quantizes = kByteIntegers | TypeSet::Of("bit"),
     .dequantizes = kByteIntegers | TypeSet::Of("bit"),
     .rounding = Rounding::kRangeSteps,
     .decoding = Decoding::kRangeSteps},
    {.name = "compressed-tensors",
     .quantizes = kCheckpointTypes,
     .dequantizes = kCheckpointTypes,
     .scaling = Scaling::kWeightType},
};

// What a profile covers, in words.
std::string Coverage(const Profile& profile);

}  // namespace quantwire::kernels
