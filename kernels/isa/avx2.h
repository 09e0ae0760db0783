// The vector layer on AVX2, with FMA and F16C. scalar.h says what each operation means.

#pragma once

#include <immintrin.h>

#include <cstdint>
#include <type_traits>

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

inline Floats LoadDoubles(const void* from) {
  const auto* halves = static_cast<const __m256d_u*>(from);
  return _mm256_set_m128(_mm256_cvtpd_ps(halves[1]), _mm256_cvtpd_ps(halves[0]));
}

inline Floats LoadHalves(const void* from) { return _mm256_cvtph_ps(Load128(from)); }

inline Words PackShorts(Words a, Words b) {
  return InOrder(Wrap(_mm256_packs_epi32(Raw(a), Raw(b))));
}

inline Shorts ToShorts(Words a, Words b) { return WrapShorts(_mm256_packs_epi32(Raw(a), Raw(b))); }

inline constexpr Words kByteOrder = {0, 4, 1, 5, 2, 6, 3, 7};
inline Words ToBytes(Shorts a, Shorts b) {
  return Wrap(_mm256_permutevar8x32_epi32(_mm256_packs_epi16(Raw(a), Raw(b)), Raw(kByteOrder)));
}
inline Words ToUnsignedBytes(Shorts a, Shorts b) {
  return Wrap(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(Raw(a), Raw(b)), Raw(kByteOrder)));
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

// A shuffle looks up 16 entries, and gives 0 where an index has its top bit set. The saturating
// add sets that bit for all but the indices of one row.
inline Words LookUpBytes(const uint8_t* table, Words x) {
  Words halves[2] = {};
  for (uint32_t row = 0; row < 8; ++row) {
    const __m256i index =
        _mm256_adds_epu8(Raw((x & 0x7f7f7f7f) ^ (row * 0x10101010)), _mm256_set1_epi8(0x70));
    for (int64_t half = 0; half < 2; ++half) {
      const __m256i entries = _mm256_broadcastsi128_si256(Load128(table + (half * 8 + row) * 16));
      halves[half] |= Wrap(_mm256_shuffle_epi8(entries, index));
    }
  }
  return Wrap(_mm256_blendv_epi8(Raw(halves[0]), Raw(halves[1]), Raw(x)));
}

inline void Stream(void* to, Words x) { _mm256_stream_si256(static_cast<__m256i*>(to), Raw(x)); }
inline void Fence() { _mm_sfence(); }

}  // namespace quantwire::kernels::avx2
