// The vector layer on AVX2, with FMA and F16C. scalar.h says what each operation means.

#pragma once

#include <immintrin.h>

#include <cstdint>
#include <type_traits>

#include "kernels/isa/loops.h"

#define QUANTWIRE_ISA avx2

namespace quantwire::kernels::avx2 {

inline constexpr int kLanes = 8;
inline constexpr bool kFastFma = true;

using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Shorts = int16_t __attribute__((vector_size(32)));
using Mask = Floats;

inline __m256i Raw(Words x) { return __builtin_bit_cast(__m256i, x); }
inline __m256i Raw(Shorts x) { return __builtin_bit_cast(__m256i, x); }
inline Shorts WrapShorts(__m256i x) { return __builtin_bit_cast(Shorts, x); }
inline Words Wrap(__m256i x) { return __builtin_bit_cast(Words, x); }

inline Mask Less(Floats a, Floats b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
inline Mask Equal(Floats a, Floats b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
inline Mask EitherNan(Floats a, Floats b) { return _mm256_cmp_ps(a, b, _CMP_UNORD_Q); }
inline bool Any(Mask a, Mask b) { return _mm256_movemask_ps(_mm256_or_ps(a, b)) != 0; }
inline Floats Select(Mask mask, Floats yes, Floats no) { return _mm256_blendv_ps(no, yes, mask); }
inline Words CountIf(Mask mask, Words counts) { return counts - __builtin_bit_cast(Words, mask); }

inline Floats Min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
inline Floats Max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Floats Fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats Sqrt(Floats x) { return _mm256_sqrt_ps(x); }
inline Floats Truncate(Floats x) {
  return _mm256_round_ps(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}
inline Floats RoundEven(Floats x) {
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
inline Floats ToFloats(Words x) { return _mm256_cvtepi32_ps(Raw(x)); }
inline Words ToWords(Floats x) { return Wrap(_mm256_cvttps_epi32(x)); }
inline Words RoundToWords(Floats x) { return Wrap(_mm256_cvtps_epi32(x)); }

// Shuffles and packs work within 128-bit lanes; this restores the order of their 64-bit results.
template <class Vector>
Vector InOrder(Vector x) {
  return __builtin_bit_cast(Vector, _mm256_permute4x64_epi64(__builtin_bit_cast(__m256i, x), 0xd8));
}

inline Floats Evens(Floats a, Floats b) { return InOrder<Floats>(_mm256_shuffle_ps(a, b, 0x88)); }
inline Floats Odds(Floats a, Floats b) { return InOrder<Floats>(_mm256_shuffle_ps(a, b, 0xdd)); }

template <int kLeaves>
Floats Lefts(Floats a, Floats b) {
  return kLeaves <= 4 ? _mm256_shuffle_ps(a, b, 0x88) : _mm256_blend_ps(a, b, 0xf0);
}
template <int kLeaves>
Floats Rights(Floats a, Floats b) {
  return kLeaves <= 4 ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_permute2f128_ps(a, b, 0x21);
}

inline __m128i Load128(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i_u*>(from));
}

template <class Code>
Words Widen(const void* from) {
  if constexpr (sizeof(Code) == 1) {
    const __m128i x = _mm_loadl_epi64(static_cast<const __m128i_u*>(from));
    return Wrap(std::is_signed_v<Code> ? _mm256_cvtepi8_epi32(x) : _mm256_cvtepu8_epi32(x));
  } else {
    const __m128i x = Load128(from);
    return Wrap(std::is_signed_v<Code> ? _mm256_cvtepi16_epi32(x) : _mm256_cvtepu16_epi32(x));
  }
}

inline Shorts WidenBytes(const void* from) {
  return WrapShorts(_mm256_cvtepi8_epi16(Load128(from)));
}

inline Floats LoadDoubles(const void* from) {
  const auto* halves = static_cast<const __m256d_u*>(from);
  return _mm256_set_m128(_mm256_cvtpd_ps(halves[1]), _mm256_cvtpd_ps(halves[0]));
}

inline Floats LoadHalves(const void* from) { return _mm256_cvtph_ps(Load128(from)); }

inline Words PackShorts(Words a, Words b) {
  return InOrder(Wrap(_mm256_packs_epi32(Raw(a), Raw(b))));
}

inline Words PackLowBytes(Shorts a, Shorts b) {
  return InOrder(Wrap(_mm256_packus_epi16(Raw(a), Raw(b))));
}

template <int kShift>
Words AddHalves(Words x) {
  return Wrap(_mm256_madd_epi16(Raw(x), _mm256_set1_epi32(1 << 16 | 1 << kShift)));
}

inline uint64_t TopBits(Words x) { return static_cast<uint32_t>(_mm256_movemask_epi8(Raw(x))); }

inline Shorts ToShorts(Words a, Words b) { return WrapShorts(_mm256_packs_epi32(Raw(a), Raw(b))); }

inline Words ToBytes(Shorts a, Shorts b) { return Wrap(_mm256_packs_epi16(Raw(a), Raw(b))); }
inline Words ToUnsignedBytes(Shorts a, Shorts b) {
  return Wrap(_mm256_packus_epi16(Raw(a), Raw(b)));
}
inline Words InByteOrder(Words x) {
  return Wrap(_mm256_permutevar8x32_epi32(Raw(x), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

inline Shorts AddSaturated(Shorts a, Shorts b) {
  return WrapShorts(_mm256_adds_epi16(Raw(a), Raw(b)));
}

inline Words PackHalves(Floats a, Floats b) {
  return Wrap(_mm256_set_m128i(_mm256_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT),
                               _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT)));
}

inline Floats LookUp16(const float* table, Words index) {
  return Select(__builtin_bit_cast(Mask, index << 28),
                _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), Raw(index)),
                _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), Raw(index)));
}

inline Words LookUpBytes(const uint8_t* table, Words x) {
  return Wrap(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(Load128(table)), Raw(x)));
}

// A byte of each entry at a time, since AMD's permutes across the vector are slow.
inline void LookUpFour(const Table16& table, const void* indices, Floats (&found)[4]) {
  const Words x = Wrap(_mm256_permutevar8x32_epi32(*static_cast<const __m256i_u*>(indices),
                                                   _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7)));
  __m256i bytes[4];
  for (int i = 0; i < 4; ++i) bytes[i] = Raw(LookUpBytes(table.bytes[i], x));
  const auto join = [](__m256i low, __m256i high, Floats* two) {
    two[0] = _mm256_castsi256_ps(_mm256_unpacklo_epi16(low, high));
    two[1] = _mm256_castsi256_ps(_mm256_unpackhi_epi16(low, high));
  };
  join(_mm256_unpacklo_epi8(bytes[0], bytes[1]), _mm256_unpacklo_epi8(bytes[2], bytes[3]), found);
  join(_mm256_unpackhi_epi8(bytes[0], bytes[1]), _mm256_unpackhi_epi8(bytes[2], bytes[3]),
       found + 2);
}

inline void Stream(void* to, Words x) { _mm256_stream_si256(static_cast<__m256i*>(to), Raw(x)); }
inline void Fence() { _mm_sfence(); }

}  // namespace quantwire::kernels::avx2
