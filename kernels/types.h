// The element types, in one table that validation, the loops' dispatch and the catalog all read.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kernels/loops/loops.h"

namespace quantwire::kernels {

enum class Kind : uint8_t {
  kFloat,      // values as they are
  kInteger,    // codes with a scale and a zero point
  kMinifloat,  // codes with a scale, or cast as they are
  kMx,         // minifloats with a power of two for each block of the last axis
  kNf4,        // levels with a scale for each block of the flattened tensor
  kGgml,       // blocks that hold their own scales
  kBit,        // signs, each row padded to whole bytes
};

struct Type {
  std::string_view name;
  Kind kind;
  Format format;
  // The fewest elements that fill whole bytes, and those bytes. The first is a power of two.
  int64_t unit_elements = 1;
  int64_t unit_bytes = 1;
  // The range of codes; for the float kinds, `high` is the largest finite value.
  int32_t low = 0;
  int32_t high = 0;
  // The block length, where the type fixes it.
  int64_t block = 0;
  bool source_only = false;

  bool has_parameters() const {
    return kind != Kind::kFloat && kind != Kind::kGgml && kind != Kind::kBit;
  }
  bool is_unsigned() const { return kind == Kind::kInteger && low == 0; }

  Packing packing(bool low_bit_first) const {
    const bool packed = unit_bytes == 1 && unit_elements > 1;
    return {.bits = packed ? 8 >> UnitShift() : 0,
            .sign_extend = low < 0,
            .high_first = kind == Kind::kNf4 || (kind == Kind::kBit && !low_bit_first)};
  }

  // The bytes that hold this many elements, and the elements that are whole in this many bytes.
  int64_t BytesOf(int64_t elements) const {
    return ((elements + unit_elements - 1) >> UnitShift()) * unit_bytes;
  }
  int64_t ElementsIn(int64_t bytes) const { return (bytes / unit_bytes) << UnitShift(); }

 private:
  int UnitShift() const { return __builtin_ctzll(unit_elements); }
};

// clang-format off
inline constexpr Type kTypes[] = {
    // name             kind              format             unit    low        high
    {"float32",         Kind::kFloat,     Format::kFloat32,  1,  4},
    {"float16",         Kind::kFloat,     Format::kFloat16,  1,  2},
    {"bfloat16",        Kind::kFloat,     Format::kBfloat16, 1,  2},
    {"float64",         Kind::kFloat,     Format::kFloat64,  1,  8,  0,         0,         0, true},
    {"int8",            Kind::kInteger,   Format::kInt8,     1,  1,  -128,      127},
    {"uint8",           Kind::kInteger,   Format::kUint8,    1,  1,  0,         255},
    {"int16",           Kind::kInteger,   Format::kInt16,    1,  2,  -32768,    32767},
    {"uint16",          Kind::kInteger,   Format::kUint16,   1,  2,  0,         65535},
    {"int32",           Kind::kInteger,   Format::kInt32,    1,  4,  INT32_MIN, INT32_MAX, 0, true},
    {"int4",            Kind::kInteger,   Format::kInt8,     2,  1,  -8,        7},
    {"uint4",           Kind::kInteger,   Format::kInt8,     2,  1,  0,         15},
    {"int2",            Kind::kInteger,   Format::kInt8,     4,  1,  -2,        1},
    {"uint2",           Kind::kInteger,   Format::kInt8,     4,  1,  0,         3},
    {"float8_e4m3fn",   Kind::kMinifloat, Format::kE4m3fn,   1,  1,  0,         448},
    {"float8_e4m3fnuz", Kind::kMinifloat, Format::kE4m3fnuz, 1,  1,  0,         240},
    {"float8_e5m2",     Kind::kMinifloat, Format::kE5m2,     1,  1,  0,         57344},
    {"float8_e5m2fnuz", Kind::kMinifloat, Format::kE5m2fnuz, 1,  1,  0,         57344},
    {"float4_e2m1fn",   Kind::kMinifloat, Format::kE2m1,     2,  1,  0,         6},
    {"mxfp4",           Kind::kMx,        Format::kE2m1Ocp,  2,  1,  0,         6,         32},
    {"mxfp8_e4m3",      Kind::kMx,        Format::kE4m3fn,   1,  1,  0,         448,       32},
    {"mxfp8_e5m2",      Kind::kMx,        Format::kE5m2,     1,  1,  0,         57344,     32},
    {"nf4",             Kind::kNf4,       Format::kNf4,      2,  1,  0,         1,         64},
    {"q8_0",            Kind::kGgml,      Format::kQ80,      32, 34, 0,         0,         32},
    {"q4_0",            Kind::kGgml,      Format::kQ40,      32, 18, 0,         0,         32},
    {"q4_1",            Kind::kGgml,      Format::kQ41,      32, 20, 0,         0,         32},
    {"q5_0",            Kind::kGgml,      Format::kQ50,      32, 22, 0,         0,         32},
    {"q5_1",            Kind::kGgml,      Format::kQ51,      32, 24, 0,         0,         32},
    {"bit",             Kind::kBit,       Format::kBit,      8,  1},
};
// clang-format on

// The type of this name, or null.
constexpr const Type* FindType(std::string_view name) {
  for (const Type& type : kTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

class TypeSet {
 public:
  constexpr TypeSet() = default;

  // An unknown name does not compile.
  template <class... Names>
  static consteval TypeSet Of(Names... names) {
    return TypeSet((Bit(*FindType(names)) | ...));
  }
  static constexpr TypeSet All() { return TypeSet(~uint64_t{0}); }

  constexpr TypeSet operator|(TypeSet other) const { return TypeSet(bits_ | other.bits_); }
  bool operator==(const TypeSet&) const = default;
  bool empty() const { return bits_ == 0; }
  bool Has(const Type& type) const { return (bits_ & Bit(type)) != 0; }

  // "int8, uint8".
  std::string Names() const {
    std::string names;
    for (const Type& type : kTypes) {
      if (Has(type)) names.append(names.empty() ? "" : ", ").append(type.name);
    }
    return names;
  }

 private:
  constexpr explicit TypeSet(uint64_t bits) : bits_(bits) {}
  static constexpr uint64_t Bit(const Type& type) { return uint64_t{1} << (&type - kTypes); }

  uint64_t bits_ = 0;
};

}  // namespace quantwire::kernels
