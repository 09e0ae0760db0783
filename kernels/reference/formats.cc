#include "kernels/reference/formats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <stdexcept>
#include <string>

namespace quantwire::reference {
namespace {

constexpr Minifloat kE4m3Fnuz{4, 3, 8, 240, false, true};
constexpr Minifloat kE5m2{5, 2, 15, 57344, true};
constexpr Minifloat kE5m2Fnuz{5, 2, 16, 57344, false, true};
constexpr Minifloat kE2m1{2, 1, 1, 6};

using enum Family;

constexpr Format Ggml(std::string_view name, int bits, int block, int bytes) {
  return {.name = name, .family = kGgml, .bits = bits, .block = block, .block_bytes = bytes};
}

constexpr Format kFormats[] = {
    {"float64", kFloat, 64},
    {"float32", kFloat, 32},
    {"float16", kFloat, 16, 0, 0, kFloat16},
    {"bfloat16", kFloat, 16, 0, 0, kBfloat16},
    {"int32", kInteger, 32, INT32_MIN, INT32_MAX},
    {"int16", kInteger, 16, -32768, 32767},
    {"uint16", kInteger, 16, 0, 65535},
    {"int8", kInteger, 8, -128, 127},
    {"uint8", kInteger, 8, 0, 255},
    {"int4", kInteger, 4, -8, 7},
    {"uint4", kInteger, 4, 0, 15},
    {"int2", kInteger, 2, -2, 1},
    {"uint2", kInteger, 2, 0, 3},
    {"float8_e4m3fn", kScaledFloat, 8, 0, 0, kE4m3},
    {"float8_e4m3fnuz", kScaledFloat, 8, 0, 0, kE4m3Fnuz},
    {"float8_e5m2", kScaledFloat, 8, 0, 0, kE5m2},
    {"float8_e5m2fnuz", kScaledFloat, 8, 0, 0, kE5m2Fnuz},
    {"float4_e2m1fn", kScaledFloat, 4, 0, 0, kE2m1},
    {"mxfp4", kMx, 4, 0, 0, kE2m1},
    {"mxfp8_e4m3", kMx, 8, 0, 0, kE4m3},
    {"mxfp8_e5m2", kMx, 8, 0, 0, kE5m2},
    {"nvfp4", kNvfp4, 4, 0, 0, kE2m1},
    {"nf4", kNf4, 4},
    Ggml("q8_0", 8, 32, 34),
    Ggml("q4_0", 4, 32, 18),
    Ggml("q4_1", 4, 32, 20),
    Ggml("q5_0", 5, 32, 22),
    Ggml("q5_1", 5, 32, 24),
    {"bit", kBit, 1},
    Ggml("q2_k", 2, 256, 84),
    Ggml("q3_k", 3, 256, 110),
    Ggml("q4_k", 4, 256, 144),
    Ggml("q5_k", 5, 256, 176),
    Ggml("q6_k", 6, 256, 210),
    Ggml("iq4_nl", 4, 32, 18),
    Ggml("iq4_xs", 4, 256, 136),
};

constexpr std::array<float, 16> kNf4Levels = {
    -1.0f,           -0x1.647362p-1f, -0x1.0cd66p-1f,  -0x1.94654p-2f,
    -0x1.23449ap-2f, -0x1.7a6a7ep-3f, -0x1.74f0e2p-4f, 0.0f,
    0x1.45f5fep-4f,  0x1.4995c6p-3f,  0x1.f809bap-3f,  0x1.5a0674p-2f,
    0x1.c3497p-2f,   0x1.200f56p-1f,  0x1.722766p-1f,  1.0f};

// The power of two of the last fraction bit, for values of this magnitude.
int Spacing(const Minifloat& format, double magnitude) {
  const int smallest_normal = 1 - format.bias;
  const int exponent = magnitude == 0 ? smallest_normal : std::ilogb(magnitude);
  return std::max(exponent, smallest_normal) - format.fraction_bits;
}

int BitOffset(const Format& format, int64_t index) {
  const int from_lowest = static_cast<int>(index * format.bits % 8);
  return format.family == kNf4 ? 4 - from_lowest : from_lowest;
}

}  // namespace

float Minifloat::Decode(uint32_t code) const {
  const uint32_t sign = code >> (bits() - 1);
  const int exponent = static_cast<int>(code >> fraction_bits) % (1 << exponent_bits);
  const uint32_t fraction = code % (1U << fraction_bits);
  const uint32_t nan = sign << 31 | kQuietNan;
  if (unsigned_zero && code == 1U << (bits() - 1)) return std::bit_cast<float>(nan);

  const uint32_t significand = fraction + (exponent == 0 ? 0 : 1U << fraction_bits);
  double magnitude = std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  if (magnitude > largest) {
    const uint32_t payload = bits() == 16 ? fraction << (23 - fraction_bits) : 0;
    if (fraction != 0) return std::bit_cast<float>(nan | payload);
    magnitude = HUGE_VAL;
  }
  return static_cast<float>(sign == 0 ? magnitude : -magnitude);
}

double Minifloat::Round(float value) const {
  if (!std::isfinite(value)) return value;
  const int spacing = Spacing(*this, std::abs(value));
  return std::ldexp(std::rint(std::ldexp(double{value}, -spacing)), spacing);
}

uint32_t Minifloat::Encode(float value, bool saturate) const {
  const uint32_t sign_bit = 1U << (bits() - 1);
  const uint32_t sign = std::signbit(value) ? sign_bit : 0;
  const uint32_t infinity = sign | ((1U << exponent_bits) - 1) << fraction_bits;
  const uint32_t nan = unsigned_zero ? sign_bit : sign | (sign_bit - 1);
  if (std::isnan(value)) {
    if (bits() == 4) return 7;
    if (bits() == 8) return nan;
    const uint32_t quiet_fraction = (std::bit_cast<uint32_t>(value) | kQuietNan) % (1U << 23);
    return infinity | quiet_fraction >> (23 - fraction_bits);
  }

  double magnitude = std::abs(Round(value));
  if (magnitude > largest) {
    if (!saturate) return has_infinity ? infinity : nan;
    magnitude = largest;
  }
  if (magnitude == 0 && unsigned_zero) return 0;
  // A normal value's leading one carries into the exponent field.
  const int spacing = Spacing(*this, magnitude);
  const auto exponent_less_one = static_cast<uint32_t>(spacing - Spacing(*this, 0));
  const auto significand = static_cast<uint32_t>(std::ldexp(magnitude, -spacing));
  return sign | ((exponent_less_one << fraction_bits) + significand);
}

const Format& FindFormat(std::string_view name) {
  for (const Format& format : kFormats) {
    if (format.name == name) return format;
  }
  throw std::invalid_argument("the reference lacks the type " + std::string(name));
}

int64_t ByteCount(const Format& format, int64_t elements) {
  if (format.family == kGgml) return elements / format.block * format.block_bytes;
  return (elements * format.bits + 7) / 8;
}

int64_t TensorByteCount(const Format& format, const std::vector<int64_t>& shape) {
  int64_t elements = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool padded = format.family == kBit && axis + 1 == shape.size();
    elements *= padded ? (shape[axis] + 7) / 8 * 8 : shape[axis];
  }
  return ByteCount(format, elements);
}

uint64_t ReadCode(const Format& format, kernels::Bytes bytes, int64_t index) {
  uint64_t code = 0;
  for (int i = 0; i * 8 < format.bits; ++i) {
    code |= std::to_integer<uint64_t>(bytes[index * format.bits / 8 + i]) << (8 * i);
  }
  return format.bits < 8 ? (code >> BitOffset(format, index)) % (1U << format.bits) : code;
}

void WriteCode(const Format& format, kernels::MutableBytes bytes, int64_t index, uint64_t code) {
  if (format.bits < 8) code = (code % (1U << format.bits)) << BitOffset(format, index);
  for (int i = 0; i * 8 < format.bits; ++i) {
    bytes[index * format.bits / 8 + i] |= static_cast<std::byte>(code >> (8 * i));
  }
}

int64_t DecodeInteger(const Format& format, uint64_t code) {
  const auto value = static_cast<int64_t>(code);
  return value > format.highest ? value - (int64_t{1} << format.bits) : value;
}

float DecodeFloat(const Format& format, uint64_t code) {
  if (format.family == kNf4) return kNf4Levels[code];
  if (format.family == kBit) return code == 0 ? -1 : 1;
  if (format.bits == 64) return static_cast<float>(std::bit_cast<double>(code));
  if (format.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(code));
  return format.minifloat.Decode(static_cast<uint32_t>(code));
}

float RoundTo(std::string_view type, float value) {
  if (type != "float16" && type != "bfloat16") return value;
  const Minifloat& format = type == "float16" ? kFloat16 : kBfloat16;
  return format.Decode(format.Encode(value, /*saturate=*/false));
}

float Nf4Midpoint(uint32_t code) { return (kNf4Levels[code] + kNf4Levels[code + 1]) / 2; }

uint32_t NearestNf4(float value) {
  uint32_t code = 0;
  while (code < 15 && value > Nf4Midpoint(code)) ++code;
  return code;
}

}  // namespace quantwire::reference
