// The runtimes' rules, in one table. docs/arithmetic.md gives each as a formula.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/formats/format.h"

namespace quantwire::kernels {

// How a group's scale is computed from its values.
enum class Scaling : uint8_t {
  kPlain,
  kObserver,    // as by PyTorch's MinMaxObserver
  kWeightType,  // as by compressed-tensors: with each step rounded to the source's type
};

// Names of types, as they are shown: "int8, uint8".
class TypeSet {
 public:
  static constexpr const char* kAll = "*";

  constexpr TypeSet(const char* names = "") : names_(names) {}

  std::string_view names() const { return names_; }
  bool Has(const Format& format) const;

 private:
  std::string_view names_;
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

inline constexpr TypeSet kByteIntegers = "int8, uint8";
inline constexpr TypeSet kMobileIntegers = "int8, uint8, int16";
inline constexpr TypeSet kMobileSources = "int8, uint8, int16, int32";
inline constexpr TypeSet kCheckpointTypes =
    "int8, int4, uint4, float8_e4m3fn, mxfp4, mxfp8_e4m3, nvfp4";

// The first is the default.
inline constexpr Profile kProfiles[] = {
    {.name = "onnx",
     .quantizes = TypeSet::kAll,
     .dequantizes = TypeSet::kAll,
     .casts = TypeSet::kAll,
     .nan_to_lowest = true},
    {.name = "ncnn",
     .quantizes = "int8",
     .dequantizes = "int8, int32",
     .rounding = Rounding::kMultiplyAway,
     .narrow_int8 = true,
     .stores_multiplier = true},
    {.name = "one", .dequantizes = kMobileIntegers},
    {.name = "one-neon", .dequantizes = kMobileIntegers, .decoding = Decoding::kFused},
    {.name = "mindspore",
     .dequantizes = "int8",
     .rescaling = Rescaling::kDoubleRatio,
     .rescales_from = "int8",
     .rescales_to = "int8"},
    {.name = "odp",
     .quantizes = kByteIntegers,
     .dequantizes = kByteIntegers,
     .casts = "float32, float16",
     .nan_to_lowest = true,
     .narrow_int8 = true},
    {.name = "ra8",
     .quantizes = kByteIntegers,
     .dequantizes = kByteIntegers,
     .rounding = Rounding::kDivideAddHalf,
     .positive_scale = true},
    {.name = "pytorch",
     .quantizes = "int8, uint8, int16, uint16, int32, int4, uint4, int2, uint2",
     .dequantizes = "int8, uint8, int16, uint16, int32, int4, uint4, int2, uint2",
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
     .dequantizes = kMobileSources,
     .rounding = Rounding::kDivideAway,
     .rescaling = Rescaling::kFixedPoint31,
     .rescales_from = kMobileSources,
     .rescales_to = kMobileIntegers},
    {.name = "faiss",
     .quantizes = "uint8, bit",
     .dequantizes = "uint8, bit",
     .rounding = Rounding::kRangeShare,
     .low_bit_first = true,
     .decoding = Decoding::kRangeShare},
    {.name = "sentence-transformers",
     .quantizes = "int8, uint8, bit",
     .dequantizes = "int8, uint8, bit",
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
