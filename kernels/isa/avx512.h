// The vector layer on AVX-512 F, BW, DQ and VL. scalar.h says what each operation means.

#pragma once

#include <immintrin.h>

#include <cstdint>
#include <type_traits>

#include "kernels/isa/loops.h"

#define QUANTWIRE_ISA avx512

namespace quantwire::kernels::avx512 {

inline constexpr int kLanes = 16;
inline constexpr bool kFastFma = true;

using Floats = float __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Shorts = int16_t __attribute__((vector_size(64)));
using Mask = __mmask16;

inline __m512i Raw(Words x) { return __builtin_bit_cast(__m512i, x); }
inline __m512i Raw(Shorts x) { return __builtin_bit_cast(__m512i, x); }
inline Shorts WrapShorts(__m512i x) { return __builtin_bit_cast(Shorts, x); }
inline Words Wrap(__m512i x) { return __builtin_bit_cast(Words, x); }

inline Mask Less(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
inline Mask Equal(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
inline Mask EitherNan(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q); }
inline bool Any(Mask a, Mask b) { return _kortestz_mask16_u8(a, b) == 0; }
inline Floats Select(Mask mask, Floats yes, Floats no) {
  return _mm512_mask_blend_ps(mask, no, yes);
}
inline Words CountIf(Mask mask, Words counts) {
  return Wrap(_mm512_mask_sub_epi32(Raw(counts), mask, Raw(counts), _mm512_set1_epi32(-1)));
}

inline Floats Min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
inline Floats Max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
inline Floats Fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats Sqrt(Floats x) { return _mm512_sqrt_ps(x); }
inline Floats Truncate(Floats x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}
inline Floats RoundEven(Floats x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
inline Floats ToFloats(Words x) { return _mm512_cvtepi32_ps(Raw(x)); }
inline Words ToWords(Floats x) { return Wrap(_mm512_cvttps_epi32(x)); }
inline Words RoundToWords(Floats x) { return Wrap(_mm512_cvtps_epi32(x)); }

inline constexpr Words kEvenLanes = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
inline Floats Evens(Floats a, Floats b) { return _mm512_permutex2var_ps(a, Raw(kEvenLanes), b); }
inline Floats Odds(Floats a, Floats b) { return _mm512_permutex2var_ps(a, Raw(kEvenLanes + 1), b); }

template <int kLeaves>
Floats Lefts(Floats a, Floats b) {
  return Evens(a, b);
}
template <int kLeaves>
Floats Rights(Floats a, Floats b) {
  return Odds(a, b);
}

template <class Code>
Words Widen(const void* from) {
  if constexpr (sizeof(Code) == 1) {
    const __m128i x = _mm_loadu_si128(static_cast<const __m128i_u*>(from));
    return Wrap(std::is_signed_v<Code> ? _mm512_cvtepi8_epi32(x) : _mm512_cvtepu8_epi32(x));
  } else {
    const __m256i x = _mm256_loadu_si256(static_cast<const __m256i_u*>(from));
    return Wrap(std::is_signed_v<Code> ? _mm512_cvtepi16_epi32(x) : _mm512_cvtepu16_epi32(x));
  }
}

inline Shorts WidenBytes(const void* from) {
  return WrapShorts(_mm512_cvtepi8_epi16(_mm256_loadu_si256(static_cast<const __m256i_u*>(from))));
}

inline Floats LoadDoubles(const void* from) {
  const __m256 low = _mm512_cvtpd_ps(_mm512_loadu_pd(from));
  const __m256 high = _mm512_cvtpd_ps(_mm512_loadu_pd(static_cast<const char*>(from) + 64));
  return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}

inline Floats LoadHalves(const void* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(static_cast<const __m256i_u*>(from)));
}

// The pack instructions work within 128-bit lanes; the permutations restore the order.
inline Words InOrder(__m512i x) {
  return Wrap(_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), x));
}
inline Words PackShorts(Words a, Words b) { return InOrder(_mm512_packs_epi32(Raw(a), Raw(b))); }
inline Words PackLowBytes(Shorts a, Shorts b) {
  return InOrder(_mm512_packus_epi16(Raw(a), Raw(b)));
}

template <int kShift>
Words AddHalves(Words x) {
  return Wrap(_mm512_madd_epi16(Raw(x), _mm512_set1_epi32(1 << 16 | 1 << kShift)));
}

inline uint64_t TopBits(Words x) { return _mm512_movepi8_mask(Raw(x)); }

inline Shorts ToShorts(Words a, Words b) { return WrapShorts(_mm512_packs_epi32(Raw(a), Raw(b))); }

inline Words ToBytes(Shorts a, Shorts b) { return Wrap(_mm512_packs_epi16(Raw(a), Raw(b))); }
inline Words ToUnsignedBytes(Shorts a, Shorts b) {
  return Wrap(_mm512_packus_epi16(Raw(a), Raw(b)));
}
inline Words InByteOrder(Words x) {
  constexpr Words kOrder = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return Wrap(_mm512_permutexvar_epi32(Raw(kOrder), Raw(x)));
}

inline Shorts AddSaturated(Shorts a, Shorts b) {
  return WrapShorts(_mm512_adds_epi16(Raw(a), Raw(b)));
}

inline Words PackHalves(Floats a, Floats b) {
  const __m256i low = _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT);
  const __m256i high = _mm512_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT);
  return Wrap(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
}

inline Floats LookUp16(const float* table, Words index) {
  return _mm512_permutexvar_ps(Raw(index), _mm512_loadu_ps(table));
}

inline void LookUpFour(const Table16& table, const void* indices, Floats (&found)[4]) {
  for (int64_t k = 0; k < 4; ++k) {
    found[k] =
        LookUp16(table.values, Widen<uint8_t>(static_cast<const char*>(indices) + k * kLanes));
  }
}

inline Words LookUpBytes(const uint8_t* table, Words x) {
  const __m128i entries = _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(table));
  return Wrap(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(entries), Raw(x)));
}

inline void Stream(void* to, Words x) { _mm512_stream_si512(static_cast<__m512i*>(to), Raw(x)); }
inline void Fence() { _mm_sfence(); }

}  // namespace quantwire::kernels::avx512
