// The types of tensor that a GGUF file names by number.

#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace quantwire::files {

struct GgmlType {
  // Where a block has the exponents of its floats, by which NaN and infinity show: `count` 16-bit
  // words from byte `at`.
  struct Exponents {
    int at = 0;
    int count = 0;
    uint16_t mask = 0x7C00;
  };

  uint32_t number;
  // ggml's, in lower case.
  std::string_view name;
  // Ours for the same bytes, if we have one.
  std::string_view dtype;
  int64_t block_length;
  int64_t block_bytes;
  Exponents exponents{};

  bool quantized() const { return block_length > 1; }
  // Whether values can be converted to and from it.
  bool convertible() const { return !dtype.empty() && exponents.count > 0 && name != "f64"; }
  int64_t BytesOf(int64_t elements) const { return elements / block_length * block_bytes; }
};

inline constexpr GgmlType kGgmlTypes[] = {
    {0, "f32", "float32", 1, 4, {2, 1, 0x7F80}},
    {1, "f16", "float16", 1, 2, {0, 1}},
    {2, "q4_0", "q4_0", 32, 18, {0, 1}},
    {3, "q4_1", "q4_1", 32, 20, {0, 2}},
    {6, "q5_0", "q5_0", 32, 22, {0, 1}},
    {7, "q5_1", "q5_1", 32, 24, {0, 2}},
    {8, "q8_0", "q8_0", 32, 34, {0, 1}},
    {9, "q8_1", "", 32, 36},
    {10, "q2_k", "q2_k", 256, 84, {80, 2}},
    {11, "q3_k", "q3_k", 256, 110, {108, 1}},
    {12, "q4_k", "q4_k", 256, 144, {0, 2}},
    {13, "q5_k", "q5_k", 256, 176, {0, 2}},
    {14, "q6_k", "q6_k", 256, 210, {208, 1}},
    {15, "q8_k", "", 256, 292},
    {16, "iq2_xxs", "", 256, 66},
    {17, "iq2_xs", "", 256, 74},
    {18, "iq3_xxs", "", 256, 98},
    {19, "iq1_s", "", 256, 50},
    {20, "iq4_nl", "iq4_nl", 32, 18, {0, 1}},
    {21, "iq3_s", "", 256, 110},
    {22, "iq2_s", "", 256, 82},
    {23, "iq4_xs", "iq4_xs", 256, 136, {0, 1}},
    {24, "i8", "int8", 1, 1},
    {25, "i16", "int16", 1, 2},
    {26, "i32", "int32", 1, 4},
    {27, "i64", "int64", 1, 8},
    {28, "f64", "float64", 1, 8, {6, 1, 0x7FF0}},
    {29, "iq1_m", "", 256, 56},
    {30, "bf16", "bfloat16", 1, 2, {0, 1, 0x7F80}},
    {34, "tq1_0", "", 256, 54},
    {35, "tq2_0", "", 256, 66},
    // These two have their scales among their codes, unlike our types of the same names.
    {39, "mxfp4", "", 32, 17},
    {40, "nvfp4", "", 64, 36},
    {41, "q1_0", "", 128, 18},
};

// Both return null where there is none.
inline const GgmlType* GgmlTypeNumbered(uint32_t number) {
  const GgmlType* type = std::ranges::find(kGgmlTypes, number, &GgmlType::number);
  return type == std::end(kGgmlTypes) ? nullptr : type;
}

// By ggml's name or by ours.
inline const GgmlType* GgmlTypeNamed(std::string_view name) {
  const GgmlType* type = std::ranges::find_if(
      kGgmlTypes, [&](const GgmlType& t) { return t.name == name || t.dtype == name; });
  return name.empty() || type == std::end(kGgmlTypes) ? nullptr : type;
}

}  // namespace quantwire::files
