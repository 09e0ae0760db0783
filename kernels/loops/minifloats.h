// Between float32 and the 8- and 4-bit float types, NormalFloat among them.

#pragma once

#include <cstdint>

#include "kernels/loops/integers.h"
#include "kernels/loops/loops.h"
#include "kernels/loops/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

struct Minifloat {
  int bits;
  int mantissa_bits;
  int bias;
  uint32_t largest;   // the code of the largest finite value
  uint32_t overflow;  // the code of a larger one, without saturation
  uint32_t nan;
  enum : uint8_t { kSigned, kSignedIfRounded, kUnsigned } zero;
};

inline constexpr Minifloat kE4m3fn = {8, 3, 7, 0x7e, 0x7f, 0x7f, Minifloat::kSigned};
inline constexpr Minifloat kE4m3fnuz = {8, 3, 8, 0x7f, 0x80, 0x80, Minifloat::kUnsigned};
inline constexpr Minifloat kE5m2 = {8, 2, 15, 0x7b, 0x7c, 0x7f, Minifloat::kSigned};
inline constexpr Minifloat kE5m2fnuz = {8, 2, 16, 0x7f, 0x80, 0x80, Minifloat::kUnsigned};
inline constexpr Minifloat kE2m1 = {4, 1, 1, 7, 7, 7, Minifloat::kSignedIfRounded};
inline constexpr Minifloat kE2m1Ocp = {4, 1, 1, 7, 7, 7, Minifloat::kSigned};

// The code of a magnitude, counting on for a while past the type's largest.
template <const Minifloat& kType>
Words MagnitudeCode(Floats magnitude) {
  constexpr int kShift = 23 - kType.mantissa_bits;
  constexpr uint32_t kSmallestNormal = static_cast<uint32_t>(128 - kType.bias) << 23;
  constexpr uint32_t kBeyond = kSmallestNormal + (kType.largest << kShift);
  const Floats finite = Min(magnitude, Splat(As<float>(kBeyond)));
  const Words binade = As<Words>(Max(finite, Splat(As<float>(kSmallestNormal)))) & 0x7f800000;
  // Beside this, a float32's last place is that of the type, so the sum rounds to it. Its lowest
  // bits hold the codes below the binade, and the sum adds the steps within it.
  const Words rounder =
      binade + (binade >> kShift) + ((kShift << 23) - (kSmallestNormal >> kShift));
  return As<Words>(finite + As<Floats>(rounder)) & 0xff;
}

// A batch of codes, from its quotients and from words that have their signs.
template <const Minifloat& kType, Rounding kRounding>
Uint8s MinifloatCodes(const Floats (&quotients)[kVectors], const Words (&signs)[kVectors],
                      uint8_t ceiling, ByteCounts& counts) {
  const auto two = [&](int k) {
    return ToShorts(MagnitudeCode<kType>(Narrow<kRounding>(Abs(quotients[k]))),
                    MagnitudeCode<kType>(Narrow<kRounding>(Abs(quotients[k + 1]))));
  };
  auto codes = As<Uint8s>(ToUnsignedBytes(two(0), two(2)));
  // Narrowing with saturation keeps the signs.
  const auto negative = As<Int8s>(PackBytes(signs)) < 0;
  const auto clipped = codes > static_cast<uint8_t>(kType.largest);
  counts.low -= As<Uint8s>(clipped & negative);
  counts.high -= As<Uint8s>(clipped & ~negative);
  codes = codes < ceiling ? codes : ceiling + Uint8s{};
  const Uint8s sign = As<Uint8s>(negative) & uint8_t{1U << (kType.bits - 1)};
  if constexpr (kType.zero == Minifloat::kUnsigned) return codes == 0 ? codes : codes | sign;
  return codes | sign;
}

template <const Minifloat& kType, Rounding kRounding>
void EncodeMinifloatPart(const Run run, Tally& tally) {
  const uint8_t ceiling = run.bounds.saturate ? kType.largest : kType.overflow;
  ByteCounts counts;
  Words nan_counts{};
  const auto make = [](Floats scale, Words, auto constant) {
    return Divisor<decltype(constant)::value>(scale);
  };
  ForEachBatchWithRule(run, make, [&](int64_t i, auto rule_at) {
    const auto x = [&](int64_t k) { return LoadFloats(run.in, i + k * kLanes); };
    const auto rule = [&](int64_t k) { return rule_at(i + k * kLanes); };
    Floats quotients[kVectors];
    for (int k = 0; k < kVectors; ++k) quotients[k] = rule(k).Quick(x(k), k);
    Uint8s nans{};  // their codes, none of which is 0
    if (AnyNan(quotients)) [[unlikely]] {
      Words codes[kVectors];
      for (int k = 0; k < kVectors; ++k) {
        const Floats quotient = rule(k).Exact(x(k));
        const Words sign = kType.bits == 8 ? Sign(x(k)) >> 24 : Words{};
        codes[k] = SelectWords(IsNan(quotient), sign | kType.nan, Words{});
        quotients[k] = Select(IsNan(quotient), Floats{}, quotient);
        nan_counts = CountIf(IsNan(quotient), nan_counts);
      }
      nans =
          As<Uint8s>(ToUnsignedBytes(ToShorts(codes[0], codes[1]), ToShorts(codes[2], codes[3])));
    }
    Words signs[kVectors];
    for (int k = 0; k < kVectors; ++k) {
      signs[k] = kType.zero == Minifloat::kSignedIfRounded
                     ? As<Words>(quotients[k] + 0.0f)
                     : As<Words>(x(k)) ^ As<Words>(rule(k).scale());
    }
    const Uint8s codes = MinifloatCodes<kType, kRounding>(quotients, signs, ceiling, counts);
    Put<uint8_t>(run, i, nans == 0 ? codes : nans);
  });
  tally.nan += Sum(nan_counts);
  counts.AddTo(tally);
}

template <const Minifloat& kType, Rounding kRounding = Rounding::kDivideEven>
[[gnu::flatten]] void EncodeMinifloats(const Run& run, Tally& tally) {
  ForEachPart<float, uint8_t>(
      run, [&](const Run& part) { EncodeMinifloatPart<kType, kRounding>(part, tally); });
}

template <const Minifloat& kType>
[[gnu::flatten]] void DecodeMinifloats(const Run& given, Tally& tally) {
  const Run run = given;
  constexpr float kSubnormalStep =
      __builtin_bit_cast(float, (128U - kType.bias - kType.mantissa_bits) << 23);
  DecodeScaled<uint8_t, kType.bits == 8>(run, tally, [&](int64_t i, Floats scale, Words) {
    const Words code = Widen<uint8_t>(At<uint8_t>(run.in, i));
    const Words magnitude = code & ((1U << (kType.bits - 1)) - 1);
    const Floats number = ToFloats(magnitude);
    const Words normal = (magnitude << (23 - kType.mantissa_bits)) + ((127U - kType.bias) << 23);
    Floats value = Select(Less(number, Splat(1 << kType.mantissa_bits)), number * kSubnormalStep,
                          As<Floats>(normal));
    const Floats nan = Splat(__builtin_nanf(""));
    if constexpr (kType.zero == Minifloat::kUnsigned) {
      value = Select(Equal(ToFloats(code), Splat(kType.nan)), nan, value);
    } else if constexpr (kType.bits == 8) {
      if constexpr (kType.overflow != kType.nan) {
        value = Select(Equal(number, Splat(kType.overflow)), Splat(kInfinity), value);
      }
      constexpr uint32_t kLastNumber = kType.overflow == kType.nan ? kType.largest : kType.overflow;
      value = Select(Less(Splat(kLastNumber), number), nan, value);
    }
    return As<Floats>(As<Words>(value) | (code << (32 - kType.bits) & kSignBit)) * scale;
  });
}

// The 16 NormalFloat levels of Dettmers et al., "QLoRA" (2023).
inline constexpr float kNf4Levels[16] = {
    -1.0f,
    -0.6961928009986877f,
    -0.5250730514526367f,
    -0.39491748809814453f,
    -0.28444138169288635f,
    -0.18477343022823334f,
    -0.09105003625154495f,
    0.0f,
    0.07958029955625534f,
    0.16093020141124725f,
    0.24611230194568634f,
    0.33791524171829224f,
    0.44070982933044434f,
    0.5626170039176941f,
    0.7229568362236023f,
    1.0f,
};

// Entry i is where level i begins.
inline constexpr auto kNf4Borders = [] {
  struct {
    float at[16];
  } borders{};
  for (int i = 1; i < 16; ++i) borders.at[i] = (kNf4Levels[i - 1] + kNf4Levels[i]) / 2;
  return borders;
}();

template <bool kDivides>
[[gnu::flatten]] void EncodeNf4(const Run& given, Tally& tally) {
  const Run run = given;
  Counts counts;
  const auto make = [](Floats scale, Words, auto) { return scale; };
  ForEachBatchWithRule(run, make, [&](int64_t i, auto scale_at) {
    Words codes[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      const Floats x = LoadFloats(run.in, i + k * kLanes);
      const Floats scale = scale_at(i + k * kLanes);
      Floats scaled = kDivides ? x / scale : x * scale;
      scaled = Select(IsNan(scaled), Floats{}, scaled);
      counts.nan = CountIf(IsNan(x), counts.nan);
      // Clipped means nearer to one more level, as far beyond the last as the one before it.
      counts.low = CountIf(Less(scaled, Splat(-2 - kNf4Borders.at[1])), counts.low);
      counts.high = CountIf(Less(Splat(2 - kNf4Borders.at[15]), scaled), counts.high);
      codes[k] = Words{};
      for (uint32_t step = 8; step > 0; step /= 2) {
        const Words next = codes[k] + step;
        codes[k] = SelectWords(Less(LookUp16(kNf4Borders.at, next), scaled), next, codes[k]);
      }
    }
    PutCodes<int8_t>(run, i, codes);
  });
  counts.AddTo(tally);
}

[[gnu::flatten]] inline void DecodeNf4(const Run& given, Tally& tally) {
  const Run run = given;
  DecodeScaled<uint8_t, false>(run, tally, [&](int64_t i, Floats scale, Words) {
    return LookUp16(kNf4Levels, Widen<uint8_t>(At<uint8_t>(run.in, i))) * scale;
  });
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
