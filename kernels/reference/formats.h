// What each type's bits mean.

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "quantwire/kernels/encoding.h"

namespace quantwire::reference {

inline constexpr uint32_t kQuietNan = 0x7FC00000;

// A binary floating-point format narrower than float32.
struct Minifloat {
  int exponent_bits = 0;
  int fraction_bits = 0;
  int bias = 0;
  double largest = 0;
  bool has_infinity = false;
  // There is one zero, and the code of -0 is the only NaN.
  bool unsigned_zero = false;

  int bits() const { return 1 + exponent_bits + fraction_bits; }
  float Decode(uint32_t code) const;
  // The nearest value, ties to even, as if the exponent had no upper bound.
  double Round(float value) const;
  uint32_t Encode(float value, bool saturate) const;
};

inline constexpr Minifloat kE4m3{4, 3, 7, 448};
inline constexpr Minifloat kFloat16{5, 10, 15, 65504, true};
inline constexpr Minifloat kBfloat16{8, 7, 127, 0x1.FEp127, true};

enum class Family : uint8_t { kFloat, kInteger, kScaledFloat, kMx, kNvfp4, kNf4, kGgml, kBit };

struct Format {
  std::string_view name;
  Family family;
  // Of one code, without any block header.
  int bits;
  // The range of an integer type.
  int64_t lowest = 0;
  int64_t highest = 0;
  Minifloat minifloat{};
  // The elements and the bytes of a ggml block.
  int block = 0;
  int block_bytes = 0;
};

const Format& FindFormat(std::string_view name);

int64_t ByteCount(const Format& format, int64_t elements);
int64_t TensorByteCount(const Format& format, const std::vector<int64_t>& shape);

// Codes lie one after another from the lowest bits up; nf4's from the highest down.
uint64_t ReadCode(const Format& format, kernels::Bytes bytes, int64_t index);
void WriteCode(const Format& format, kernels::MutableBytes bytes, int64_t index, uint64_t code);

int64_t DecodeInteger(const Format& format, uint64_t code);
// For every family but kInteger and kGgml: the code's value before any scale.
float DecodeFloat(const Format& format, uint64_t code);

// The nearest float16 or bfloat16, or infinity. Any other name leaves the value as it is.
float RoundTo(std::string_view type, float value);

// Half way from the level of `code` to the next.
float Nf4Midpoint(uint32_t code);
uint32_t NearestNf4(float value);

}  // namespace quantwire::reference
