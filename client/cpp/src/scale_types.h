// The types that scales are stored in. Scales arrive already rounded to them, so these only move
// bits, and `narrow` gives something else for any other value.

#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>

namespace quantwire::internal {

struct ScaleType {
  const char* name;
  size_t size;
  uint32_t (*narrow)(float);
  float (*widen)(uint32_t);
};

inline constexpr ScaleType kScaleTypes[] = {
    {"bfloat16", 2, [](float x) { return std::bit_cast<uint32_t>(x) >> 16; },
     [](uint32_t code) { return std::bit_cast<float>(code << 16); }},
    // Scaling by 2^112 moves between the two exponent biases, subnormals included.
    {"float16", 2,
     [](float x) {
       const auto bits = std::bit_cast<uint32_t>(x * 0x1p-112F);
       return (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff);
     },
     [](uint32_t code) {
       const uint32_t special = (code & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
       return std::bit_cast<float>((code & 0x8000) << 16 | (code & 0x7fff) << 13 | special) *
              0x1p112F;
     }},
    {"float8_e8m0fnu", 1, [](float x) { return std::bit_cast<uint32_t>(x) >> 23 & 0xff; },
     [](uint32_t code) {
       return code == 0xff ? NAN : std::ldexp(1.0F, static_cast<int>(code) - 127);
     }},
    {"float8_e4m3fn", 1,
     [](float x) {
       const auto bits = std::bit_cast<uint32_t>(x * 0x1p-120F);
       return (bits >> 24 & 0x80) | (bits >> 20 & 0x7f);
     },
     [](uint32_t code) {
       const auto tiny = std::bit_cast<float>((code & 0x80) << 24 | (code & 0x7f) << 20);
       return (code & 0x7f) == 0x7f ? NAN : tiny * 0x1p120F;
     }},
};

// Null for float32 and for an unknown name.
inline const ScaleType* FindScaleType(const std::string& name) {
  for (const ScaleType& type : kScaleTypes) {
    if (name == type.name) return &type;
  }
  return nullptr;
}

}  // namespace quantwire::internal
