// The runtimes' rules, in one table. docs/arithmetic.md gives each as a formula.

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kernels/loops/loops.h"
#include "kernels/types.h"

namespace quantwire::kernels {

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
  bool observer_scales = false;                  // computed as by PyTorch's MinMaxObserver
  bool fused_dequantize = false;                 // but for the last count % 8; per tensor

  // Its own rule from integers to integers. Other pairs are dequantized and quantized.
  Rescaling rescaling = Rescaling::kNone;
  TypeSet rescales_from{};
  TypeSet rescales_to{};
};

inline constexpr TypeSet kByteIntegers = TypeSet::Of("int8", "uint8");
inline constexpr TypeSet kMobileIntegers = kByteIntegers | TypeSet::Of("int16");
inline constexpr TypeSet kIntegers =
    kMobileIntegers | TypeSet::Of("uint16", "int4", "uint4", "int2", "uint2");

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
    {.name = "one-neon", .dequantizes = kMobileIntegers, .fused_dequantize = true},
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
     .observer_scales = true},
    {.name = "pytorch-eager",
     .quantizes = kByteIntegers,
     .dequantizes = kByteIntegers,
     .rounding = Rounding::kFusedEven,
     .rounding_per_group = Rounding::kMultiplyAddEven,
     .observer_scales = true},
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
};

// What a profile covers, in words.
std::string Coverage(const Profile& profile);

}  // namespace quantwire::kernels
