// The vector layer on AArch64's NEON. scalar.h says what each operation means.

#pragma once

#include <arm_neon.h>

#include <cstdint>
#include <type_traits>

#include "kernels/isa/loops.h"

#define QUANTWIRE_ISA neon

namespace quantwire::kernels::neon {

inline constexpr int kLanes = 4;
inline constexpr bool kFastFma = true;

using Floats = float32x4_t;
using Words = uint32x4_t;
using Shorts = int16x8_t;
using Mask = uint32x4_t;

inline Mask Less(Floats a, Floats b) { return vcltq_f32(a, b); }
inline Mask Equal(Floats a, Floats b) { return vceqq_f32(a, b); }
inline Mask EitherNan(Floats a, Floats b) { return ~(vceqq_f32(a, a) & vceqq_f32(b, b)); }
inline bool Any(Mask a, Mask b) { return vmaxvq_u32(a | b) != 0; }
inline Floats Select(Mask mask, Floats yes, Floats no) { return vbslq_f32(mask, yes, no); }
inline Words CountIf(Mask mask, Words counts) { return counts - mask; }

// NEON's own minimum and maximum treat NaN in other ways.
inline Floats Min(Floats a, Floats b) { return Select(Less(a, b), a, b); }
inline Floats Max(Floats a, Floats b) { return Select(Less(b, a), a, b); }

inline Floats Fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline Floats Sqrt(Floats x) { return vsqrtq_f32(x); }
inline Floats Truncate(Floats x) { return vrndq_f32(x); }
inline Floats RoundEven(Floats x) { return vrndnq_f32(x); }
inline Floats ToFloats(Words x) { return vcvtq_f32_s32(vreinterpretq_s32_u32(x)); }

// NEON converts NaN to 0.
inline Floats NanToLowest(Floats x) { return vmaxnmq_f32(x, vdupq_n_f32(-0x1p31f)); }
inline Words ToWords(Floats x) { return vreinterpretq_u32_s32(vcvtq_s32_f32(NanToLowest(x))); }
inline Words RoundToWords(Floats x) {
  return vreinterpretq_u32_s32(vcvtnq_s32_f32(NanToLowest(x)));
}

inline Floats Evens(Floats a, Floats b) { return vuzp1q_f32(a, b); }
inline Floats Odds(Floats a, Floats b) { return vuzp2q_f32(a, b); }

template <int kLeaves>
Floats Lefts(Floats a, Floats b) {
  return Evens(a, b);
}
template <int kLeaves>
Floats Rights(Floats a, Floats b) {
  return Odds(a, b);
}

template <class Vector>
Vector LoadLow(const void* from, int size = sizeof(Vector)) {
  Vector x = {};
  __builtin_memcpy(&x, from, size);
  return x;
}

template <class Code>
Words Widen(const void* from) {
  if constexpr (std::is_same_v<Code, int8_t>) {
    return vreinterpretq_u32_s32(vmovl_s16(vget_low_s16(vmovl_s8(LoadLow<int8x8_t>(from, 4)))));
  } else if constexpr (std::is_same_v<Code, uint8_t>) {
    return vmovl_u16(vget_low_u16(vmovl_u8(LoadLow<uint8x8_t>(from, 4))));
  } else if constexpr (std::is_same_v<Code, int16_t>) {
    return vreinterpretq_u32_s32(vmovl_s16(LoadLow<int16x4_t>(from)));
  } else {
    return vmovl_u16(LoadLow<uint16x4_t>(from));
  }
}

inline Shorts WidenBytes(const void* from) { return vmovl_s8(LoadLow<int8x8_t>(from)); }

inline Floats LoadDoubles(const void* from) {
  return vcvt_high_f32_f64(vcvt_f32_f64(LoadLow<float64x2_t>(from)),
                           LoadLow<float64x2_t>(static_cast<const char*>(from) + 16));
}

inline Floats LoadHalves(const void* from) { return vcvt_f32_f16(LoadLow<float16x4_t>(from)); }

inline Words PackShorts(Words a, Words b) {
  return vreinterpretq_u32_u16(vuzp1q_u16(vreinterpretq_u16_u32(a), vreinterpretq_u16_u32(b)));
}

inline Words PackLowBytes(Shorts a, Shorts b) {
  return vreinterpretq_u32_u8(vuzp1q_u8(vreinterpretq_u8_s16(a), vreinterpretq_u8_s16(b)));
}

template <int kShift>
Words AddHalves(Words x) {
  return vsraq_n_u32((x & 0xffff) << kShift, x, 16);
}

inline uint64_t TopBits(Words x) {
  constexpr uint8x16_t kBits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const uint8x16_t bits = vcltzq_s8(vreinterpretq_s8_u32(x)) & kBits;
  return vaddv_u8(vget_low_u8(bits)) | uint64_t{vaddv_u8(vget_high_u8(bits))} << 8;
}

inline Shorts ToShorts(Words a, Words b) {
  return vqmovn_high_s32(vqmovn_s32(vreinterpretq_s32_u32(a)), vreinterpretq_s32_u32(b));
}
inline Words ToBytes(Shorts a, Shorts b) {
  return vreinterpretq_u32_s8(vqmovn_high_s16(vqmovn_s16(a), b));
}
inline Words ToUnsignedBytes(Shorts a, Shorts b) {
  return vreinterpretq_u32_u8(vqmovun_high_s16(vqmovun_s16(a), b));
}

inline Words InByteOrder(Words x) { return x; }

inline Shorts AddSaturated(Shorts a, Shorts b) { return vqaddq_s16(a, b); }

inline Words PackHalves(Floats a, Floats b) {
  return vreinterpretq_u32_f16(vcvt_high_f16_f32(vcvt_f16_f32(a), b));
}

inline Floats LookUp16(const float* table, Words index) {
  const Words bytes = (index & 15) * 0x04040404 + 0x03020100;
  return vreinterpretq_f32_u8(
      vqtbl4q_u8(LoadLow<uint8x16x4_t>(table), vreinterpretq_u8_u32(bytes)));
}

inline Words LookUpBytes(const uint8_t* table, Words x) {
  return vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_u32(x)));
}

inline void LookUpFour(const Table16& table, const void* indices, Floats (&found)[4]) {
  uint8x16_t bytes[4];
  for (int i = 0; i < 4; ++i) {
    bytes[i] = vqtbl1q_u8(vld1q_u8(table.bytes[i]), LoadLow<uint8x16_t>(indices));
  }
  const auto join = [](uint8x16_t low, uint8x16_t high, Floats* two) {
    two[0] =
        vreinterpretq_f32_u16(vzip1q_u16(vreinterpretq_u16_u8(low), vreinterpretq_u16_u8(high)));
    two[1] =
        vreinterpretq_f32_u16(vzip2q_u16(vreinterpretq_u16_u8(low), vreinterpretq_u16_u8(high)));
  };
  join(vzip1q_u8(bytes[0], bytes[1]), vzip1q_u8(bytes[2], bytes[3]), found);
  join(vzip2q_u8(bytes[0], bytes[1]), vzip2q_u8(bytes[2], bytes[3]), found + 2);
}

// Arm cores stop allocating cache lines by themselves when they see whole lines written in a row.
inline void Stream(void* to, Words x) { __builtin_memcpy(to, &x, sizeof x); }
inline void Fence() {}

}  // namespace quantwire::kernels::neon
