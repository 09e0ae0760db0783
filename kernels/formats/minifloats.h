// The 8- and 4-bit float types.

#pragma once

#include <cstdint>

#include "kernels/formats/floats.h"
#include "kernels/formats/format.h"
#include "kernels/formats/rounding.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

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
// ONNX's drops the sign of zero, and the OCP's keeps it.
inline constexpr Minifloat kE2m1 = {4, 1, 1, 7, 7, 7, Minifloat::kSignedIfRounded};
inline constexpr Minifloat kE2m1Ocp = {4, 1, 1, 7, 7, 7, Minifloat::kSigned};

template <const Minifloat& kType>
inline constexpr bool kHasInfinity = kType.overflow != kType.nan;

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
    // Only a division tells exactly which tiny quotients are zero.
    return Divisor < decltype(constant)::value &&
           kType.zero != Minifloat::kSignedIfRounded > (scale);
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
  const int64_t clipped = tally.low + tally.high;
  ForEachPart<float, uint8_t>(
      run, [&](const Run& part) { EncodeMinifloatPart<kType, kRounding>(part, tally); });
  if (kHasInfinity<kType> && !run.bounds.saturate) {
    tally.overflow += tally.low + tally.high - clipped;
  }
}

// The value of codes that are numbers, each in the highest bits of its lane.
template <const Minifloat& kType>
Floats NumberOf(Words code) {
  constexpr int kShift = 9 - kType.bits + kType.mantissa_bits;
  constexpr uint32_t kBias = static_cast<uint32_t>(127 - kType.bias) << 23;
  const auto normal = As<Floats>(((code & ~kSignBit) >> kShift) + kBias);
  // A subnormal code, read as a normal one, lies halfway between its value and the smallest normal.
  const Floats magnitude = Min(normal, MultiplyAdd(normal, Splat(2), -2 * As<float>(kBias)));
  return As<Floats>(As<Words>(magnitude) | (code & kSignBit));
}

// The same of any 8-bit codes.
template <const Minifloat& kType>
Floats ValueOf(Words code) {
  const Floats nan = As<Floats>((code & kSignBit) | As<uint32_t>(__builtin_nanf("")));
  const Floats value = NumberOf<kType>(code);
  if constexpr (kType.zero == Minifloat::kUnsigned) {
    return Select(Equal(ToFloats(code >> 24), Splat(kType.nan)), nan, value);
  }
  const Floats magnitude = ToFloats(code >> 24 & 0x7f);
  const Floats special = kHasInfinity<kType> ? Select(Equal(magnitude, Splat(kType.overflow)),
                                                      WithSign(kInfinity, value), nan)
                                             : nan;
  return Select(Less(Splat(kType.largest), magnitude), special, value);
}

template <const Minifloat& kType>
bool AreNumbers(Uint8s codes) {
  if constexpr (kType.bits < 8) return true;
  if constexpr (kType.zero == Minifloat::kUnsigned) return !AnyByte(codes == uint8_t{kType.nan});
  return !AnyByte((codes & 0x7f) > uint8_t{kType.largest});
}

template <const Minifloat& kType>
[[gnu::flatten]] void DecodeMinifloats(const Run& given, Tally& tally) {
  const Run run = given;
  Words nans{};
  const auto code = [&](int64_t i) {
    return Widen<uint8_t>(At<uint8_t>(run.in, i)) << (32 - kType.bits);
  };
  const auto make = [](Floats scale, Words, auto) { return scale; };
  ForEachBatchWithRule<64>(run, make, [&](int64_t i, auto scale_at) {
    if (AreNumbers<kType>(Load<Uint8s>(At<uint8_t>(run.in, i)))) [[likely]] {
      for (int64_t k = 0; k < kBatch; k += kLanes) {
        Put<float>(run, i + k, NumberOf<kType>(code(i + k)) * scale_at(i + k));
      }
    } else {
      PutValues(run, i, nans, [&](int64_t at) { return ValueOf<kType>(code(at)) * scale_at(at); });
    }
  });
  tally.nan += Sum(nans);
}

// For a type that checkpoints hold, whose quotient may be rounded to their own type first.
template <const Minifloat& kType>
Loop RoundingTwice(Rounding rounding) {
  using enum Rounding;
  if (rounding == kDivideFloat16) return EncodeMinifloats<kType, kDivideFloat16>;
  if (rounding == kDivideBfloat16) return EncodeMinifloats<kType, kDivideBfloat16>;
  return EncodeMinifloats<kType>;
}

template <const Minifloat& kType>
constexpr Format Minifloats(std::string_view name,
                            Loop (*encoder)(Rounding) = Only<EncodeMinifloats<kType>>) {
  constexpr int kOne = 1 << kType.mantissa_bits;
  constexpr int kExponent = kType.largest / kOne - kType.bias;
  return {.name = name,
          .unit_elements = 8 / kType.bits,
          .scales = &kProfileScales,
          .castable = true,
          .saturates_by_choice = kType.bits == 8,
          .high = ((kOne + kType.largest % kOne) << kExponent) / kOne,
          .decoder = Only<DecodeMinifloats<kType>>,
          .encoder = encoder,
          .count_infinite = kHasInfinity<kType> ? CountInfinite<uint8_t, kType.overflow> : nullptr};
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
