// The vector layer at one lane, for any CPU. This file also says what each operation means.

#pragma once

#include <cstdint>

#include "kernels/isa/loops.h"

#define QUANTWIRE_ISA scalar

namespace quantwire::kernels::scalar {

inline constexpr int kLanes = 1;
// Whether Fma is one instruction, and so worth using in place of a division.
inline constexpr bool kFastFma = false;

// These take C++'s arithmetic and bitwise operators.
using Floats = float;
using Words = uint32_t;
using Shorts = int16_t __attribute__((vector_size(4)));
using Mask = bool;

inline Mask Less(Floats a, Floats b) { return a < b; }
inline Mask Equal(Floats a, Floats b) { return a == b; }
inline Mask EitherNan(Floats a, Floats b) { return __builtin_isunordered(a, b) != 0; }
inline bool Any(Mask a, Mask b) { return a || b; }
inline Floats Select(Mask mask, Floats yes, Floats no) { return mask ? yes : no; }
inline Words CountIf(Mask mask, Words counts) { return counts + (mask ? 1 : 0); }

// Both give `b` if either is NaN.
inline Floats Min(Floats a, Floats b) { return a < b ? a : b; }
inline Floats Max(Floats a, Floats b) { return a > b ? a : b; }

inline Floats Fma(Floats a, Floats b, Floats c) { return __builtin_fmaf(a, b, c); }
inline Floats Sqrt(Floats x) { return __builtin_sqrtf(x); }
inline Floats Truncate(Floats x) { return __builtin_truncf(x); }
// To the nearest integer, ties to even, within ±2^22. A zero may have either sign.
inline Floats RoundEven(Floats x) { return (x + 0x1.8p23f) - 0x1.8p23f; }

// Between float32 and int32: toward zero, or to the nearest with ties to even. NaN gives INT32_MIN,
// and a value beyond int32 gives that or the nearer end.
inline Floats ToFloats(Words x) { return static_cast<float>(static_cast<int32_t>(x)); }
inline Words ToWords(Floats x) {
  return __builtin_fabsf(x) < 0x1p31f ? static_cast<Words>(static_cast<int32_t>(x)) : 0x80000000;
}
inline Words RoundToWords(Floats x) { return ToWords(__builtin_rintf(x)); }

// The even and the odd lanes of `a` followed by `b`.
inline Floats Evens(Floats a, Floats /*b*/) { return a; }
inline Floats Odds(Floats /*a*/, Floats b) { return b; }

// The same, in whichever order is cheapest for one level of a tree that joins kLanes vectors two by
// two. The level has `kLeaves` below it, and at the root lane i has come from vector i alone.
template <int kLeaves>
Floats Lefts(Floats a, Floats /*b*/) {
  return a;
}
template <int kLeaves>
Floats Rights(Floats /*a*/, Floats b) {
  return b;
}

// Loads an 8- or 16-bit integer into each lane.
template <class Code>
Words Widen(const void* from) {
  Code code;
  __builtin_memcpy(&code, from, sizeof code);
  return static_cast<Words>(static_cast<int32_t>(code));
}

// Loads a signed byte into each short.
inline Shorts WidenBytes(const void* from) {
  const auto* bytes = static_cast<const int8_t*>(from);
  return Shorts{bytes[0], bytes[1]};
}

inline Floats LoadDoubles(const void* from) {
  double x = 0;
  __builtin_memcpy(&x, from, sizeof x);
  return static_cast<float>(x);
}

inline Floats LoadHalves(const void* from) {
  const Words half = Widen<uint16_t>(from);
  const Words magnitude = half & 0x7fff;
  Words bits = (magnitude << 13) + (112 << 23);
  if (magnitude < 0x400) bits = __builtin_bit_cast(Words, ToFloats(magnitude) * 0x1p-24f);
  if (magnitude >= 0x7c00) bits |= magnitude > 0x7c00 ? 0x7fc00000 : 0x7f800000;
  return __builtin_bit_cast(float, bits | (half & 0x8000) << 16);
}

// Narrows lanes that already fit int16, and joins them in order.
inline Words PackShorts(Words a, Words b) { return (a & 0xffff) | b << 16; }

// The same of shorts from 0 to 255.
inline Words PackLowBytes(Shorts a, Shorts b) {
  return static_cast<Words>(a[0] | a[1] << 8 | b[0] << 16) | static_cast<Words>(b[1]) << 24;
}

// Each lane's high half, plus its low half shifted left. Both are below 2^15.
template <int kShift>
Words AddHalves(Words x) {
  return (x >> 16) + ((x & 0xffff) << kShift);
}

// The highest bit of each byte, the first lowest.
inline uint64_t TopBits(Words x) { return (x >> 7 & 0x01010101) * 0x01020408 >> 24; }

template <int32_t kHighest>
int16_t Saturate(int32_t x) {
  return static_cast<int16_t>(x > kHighest ? kHighest : (x < ~kHighest ? ~kHighest : x));
}

// Narrow with saturation, in two steps. The results may be in any order, until InByteOrder.
inline Shorts ToShorts(Words a, Words b) {
  return Shorts{Saturate<INT16_MAX>(static_cast<int32_t>(a)),
                Saturate<INT16_MAX>(static_cast<int32_t>(b))};
}
inline Words ToBytes(Shorts a, Shorts b) {
  const auto byte = [](int16_t x) { return static_cast<Words>(Saturate<INT8_MAX>(x)) & 0xff; };
  return byte(a[0]) | byte(a[1]) << 8 | byte(b[0]) << 16 | byte(b[1]) << 24;
}

inline Shorts AddSaturated(Shorts a, Shorts b) {
  return Shorts{Saturate<INT16_MAX>(a[0] + b[0]), Saturate<INT16_MAX>(a[1] + b[1])};
}
inline Words ToUnsignedBytes(Shorts a, Shorts b) {
  constexpr Shorts kShift = {-128, -128};
  return ToBytes(AddSaturated(a, kShift), AddSaturated(b, kShift)) ^ 0x80808080;
}

inline Words InByteOrder(Words x) { return x; }

inline Words ToHalf(Floats x) {
  const auto bits = __builtin_bit_cast(Words, x);
  const Words sign = bits >> 16 & 0x8000;
  const Words magnitude = bits & 0x7fffffff;
  if (magnitude > 0x7f800000) return sign | 0x7e00 | (magnitude >> 13 & 0x3ff);
  if (magnitude >= 0x47800000) return sign | 0x7c00;
  // Beside 0.5, a float32's last place is that of a subnormal float16.
  if (magnitude < 0x38800000) {
    return sign | (__builtin_bit_cast(Words, __builtin_fabsf(x) + 0.5f) & 0x7ff);
  }
  return sign | (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
}

// Rounds to float16, and joins in order.
inline Words PackHalves(Floats a, Floats b) { return PackShorts(ToHalf(a), ToHalf(b)); }

// Each lane's entry of 16, by its low four bits.
inline Floats LookUp16(const float* table, Words index) { return table[index & 15]; }

// The entries of four vectors' worth of bytes, each below 16.
inline void LookUpFour(const Table16& table, const void* indices, Floats (&found)[4]) {
  for (int k = 0; k < 4; ++k) found[k] = table.values[static_cast<const uint8_t*>(indices)[k]];
}

// Each byte's entry of 16. The bytes are below 16.
inline Words LookUpBytes(const uint8_t* table, Words x) {
  Words found = 0;
  for (int shift = 0; shift < 32; shift += 8) found |= Words{table[x >> shift & 15]} << shift;
  return found;
}

// Stores to an aligned address, around the cache if the CPU can.
inline void Stream(void* to, Words x) { __builtin_memcpy(to, &x, sizeof x); }
inline void Fence() {}

}  // namespace quantwire::kernels::scalar
