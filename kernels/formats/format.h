// A format as one description: its layout, its parameters, what it costs, and its loops. The stages
// ask the description, and know no format by name.
//
// Each file in this folder describes a family, and table.h lists them. They are compiled once for
// each instruction set, so a description holds the loops of one.

#pragma once

#include <cfloat>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/isa/loops.h"

namespace quantwire::kernels {

// How a value becomes a code: by a scale s, a multiplier m, or a range of width w = max - min.
enum class Rounding : uint8_t {
  kDivideEven,       // RNE(x / s) + z
  kDivideAway,       // RHA(x / s) + z
  kDivideAddHalf,    // trunc(x / s ± 0.5) + z
  kMultiplyEven,     // RNE(x * m) + z
  kMultiplyAway,     // RHA(x * m) + z
  kMultiplyAddEven,  // RNE(x * m + z)
  kFusedEven,        // RNE(fma(x, m, z))
  kDivideFloat16,    // RNE(float16(x / s)) + z
  kDivideBfloat16,   // RNE(bfloat16(x / s)) + z
  // The same three with the zero point added first. `c` is `Bounds::middle`.
  kDivideAddEven,      // RNE(x / s + (z - c)) + c
  kDivideAddFloat16,   // RNE(float16(float16(x / s) + (z - c))) + c
  kDivideAddBfloat16,  // RNE(bfloat16(bfloat16(x / s) + (z - c))) + c
  kRangeShare,         // floor((x - min) / w * 255)
  kRangeSteps,         // floor((x - min) / (w / 255))
};

// How an integer code becomes a value.
enum class Decoding : uint8_t {
  kPlain,       // (q - z) * s
  kFused,       // fma(q, s, -z * s)
  kRangeShare,  // min + (q + 0.5) / 255 * w
  kRangeSteps,  // min + (q + 0.5) * (w / 255)
};

// How an integer code becomes another without passing through its value.
enum class Rescaling : uint8_t { kNone, kDoubleRatio, kFixedPoint31, kFixedPoint8 };

enum class ScaleType : uint8_t { kFloat32, kFloat16, kBfloat16, kE8m0, kE4m3 };

// What a group's computed scale may depend on, besides its range.
struct ScaleTerms {
  // The type that the rule's steps are rounded to.
  ScaleType weights = ScaleType::kFloat32;
  // For a format that has one.
  float tensor_scale = 1;
};

// Which of the codes that share a byte lies in its lowest bits.
enum class BitOrder : uint8_t { kLowFirst, kHighFirst, kByProfile };

// How a format treats the scales that travel beside its codes. What it leaves unset is up to the
// profile.
struct ScaleRule {
  // The types that they may have. The first is the default.
  ScaleType first_type = ScaleType::kFloat32;
  ScaleType last_type = ScaleType::kBfloat16;

  // Computes them from the ranges of their groups. A group with no values has min > max.
  void (*compute)(const float* min, const float* max, int64_t count, ScaleTerms terms,
                  float* scale) = nullptr;
  // Whether all of these may be given, and the same in words.
  bool (*admits)(const float* scale, int64_t count) = nullptr;
  const char* admitted = "";

  // Values are divided by no less than this.
  float floor = -FLT_MAX;
  // They are multiplied by its reciprocal instead, but for those of a short last block. That
  // block's computed scale is raised to the floor.
  bool multiplies = false;
  // Set if each scale is stored multiplied by a second one. Computes that from the tensor's range.
  float (*compute_tensor_scale)(float min, float max, ScaleType weights) = nullptr;
};

inline constexpr ScaleRule kProfileScales{};

// How a format is written when each column has a weight: see `Run::importance`.
struct Weighting {
  Loop encode = nullptr;
  int64_t cost = 1;
  // Set if the loop needs a sum over each whole row. Adds the row's next float32 values to it.
  float (*add_to_row_sum)(const void* values, int64_t count, float sum) = nullptr;
};

inline constexpr int64_t kMaxUnitBytes = 256;

struct Format {
  std::string_view name;

  // The fewest elements that fill whole bytes, and those bytes. The first is a power of two up to
  // kRunMultiple, and the second at most kMaxUnitBytes.
  int64_t unit_elements = 1;
  int64_t unit_bytes = 1;
  BitOrder bit_order = BitOrder::kLowFirst;
  // Each row along the last axis starts on a byte.
  bool padded_rows = false;
  // The block length, where the format fixes it. Blocks fill the last axis, unless they are `flat`
  // and run over the flattened tensor.
  int64_t block = 0;
  bool flat = false;

  // Null if no scales travel beside the codes.
  const ScaleRule* scales = nullptr;
  // The codes are evenly spaced. They take a zero point and a clamp, and round as the profile says.
  bool integer = false;
  // Without a scale, the codes are the values.
  bool castable = false;
  // They are float32, which the loops work in.
  bool native = false;
  // Overflow may give NaN or infinity in place of the largest value.
  bool saturates_by_choice = false;
  // The range of integer codes. Of other scaled ones, `high` is the largest finite value.
  int32_t low = 0;
  int32_t high = 0;

  // The same codes as compressed-tensors chooses them, where it has rules of its own for a block.
  const Format* in_checkpoints = nullptr;

  // The loops from codes to float32, and back. A format that is only read has no encoder.
  Loop (*decoder)(Decoding decoding) = nullptr;
  Loop (*encoder)(Rounding rounding) = nullptr;
  // How many times as long as int8's the encoder takes, roughly. Above 1, it searches for its
  // blocks' scales, and its runs are aligned copies of up to kSearchRun values.
  int64_t cost = 1;
  Weighting weighting{};
  // Turns integer codes with the source's parameters into codes with the run's, clamped, as
  // float32. The count may be any.
  void (*rescale)(Rescaling rule, const RunParameters& source, const Run& run,
                  Tally& tally) = nullptr;
  // Set for plain floats that are measured as they are, with no decoding.
  const RangeLoops* ranges = nullptr;
  // Counts the codes that are infinite, where a finite one can be decoded as infinity too.
  int64_t (*count_infinite)(const void* codes, int64_t count) = nullptr;

  // What follows is for the stages; see loops.h for why the loops call none of it.

  bool has_parameters() const { return scales != nullptr; }
  bool has_tensor_scale() const {
    return has_parameters() && scales->compute_tensor_scale != nullptr;
  }
  bool is_plain_float() const { return castable && !has_parameters(); }
  bool is_unsigned() const { return integer && low == 0; }
  // Whether its blocks hold their own scales.
  bool has_headers() const { return block != 0 && !has_parameters(); }

  Packing packing(bool profile_has_low_bit_first) const {
    const bool packed = unit_bytes == 1 && unit_elements > 1;
    return {.bits = packed ? 8 >> UnitShift() : 0,
            .sign_extend = low < 0,
            .high_first = bit_order == BitOrder::kByProfile ? !profile_has_low_bit_first
                                                            : bit_order == BitOrder::kHighFirst};
  }

  // The bytes that hold this many elements, and the elements that are whole in this many bytes.
  int64_t BytesOf(int64_t elements) const {
    return ((elements + unit_elements - 1) >> UnitShift()) * unit_bytes;
  }
  int64_t ElementsIn(int64_t bytes) const { return (bytes / unit_bytes) << UnitShift(); }
  int UnitShift() const { return __builtin_ctzll(unit_elements); }
};

inline std::span<const Format> FormatsOf(const Loops& loops) {
  return {loops.formats, loops.formats + loops.format_count};
}

// The format of this name, or null.
inline const Format* FindFormat(const Loops& loops, std::string_view name) {
  for (const Format& format : FormatsOf(loops)) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

// A count of elements, up to a whole run.
inline int64_t Padded(int64_t count) { return (count + kRunMultiple - 1) & -kRunMultiple; }

// The decoder or the encoder of a format that has one rule.
template <Loop kLoop, class Rule>
constexpr Loop Only(Rule /*rule*/) {
  return kLoop;
}

}  // namespace quantwire::kernels
