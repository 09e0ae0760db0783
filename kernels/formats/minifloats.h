// The 8- and 4-bit float types.

#pragma once

#include <cstdint>
#include <type_traits>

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

// The codes of two vectors of magnitudes, less one, counting on past the type's largest.
template <const Minifloat& kType>
Shorts MagnitudeCodes(Floats a, Floats b) {
  constexpr int kShift = 23 - kType.mantissa_bits;
  constexpr uint32_t kLowestExponent = 128 - kType.bias;
  constexpr int kSpare = 7 - kType.mantissa_bits;
  const auto code = [](Floats magnitude) {
    const Floats binade = Max(As<Floats>(As<Words>(magnitude) & 0x7f800000),
                              As<Floats>(SplatWord(kLowestExponent << 23)));
    // The sum's last place is that of the type, so it rounds to it. Its high half then tells the
    // binade, and its low half the steps within it.
    return AddHalves<kSpare>(As<Words>(MultiplyAdd(binade, Splat(1 << kShift), magnitude)));
  };
  return (ToShorts(code(a), code(b)) -
          int16_t{((kLowestExponent + kShift) << 7) + (1 << kSpare)}) >>
         kSpare;
}

// A batch of codes in the order of ToBytes, from its quotients and from words that have their
// signs.
template <const Minifloat& kType, Rounding kRounding>
Uint8s MinifloatCodes(const Floats (&quotients)[kVectors], const Words (&signs)[kVectors],
                      uint8_t ceiling, ByteCounts& counts) {
  // Checkpoints divide float4 only by powers of two, which leaves no digits to drop.
  constexpr Rounding kDigits = kType.bits == 4 ? Rounding::kDivideEven : kRounding;
  const auto two = [&](int k) {
    return MagnitudeCodes<kType>(NarrowNumber<kDigits>(Abs(quotients[k])),
                                 NarrowNumber<kDigits>(Abs(quotients[k + 1])));
  };
  // Less one, the code after the largest fits a signed byte.
  const auto below = As<Int8s>(ToBytes(two(0), two(2)));
  // Narrowing with saturation keeps the signs.
  const auto negative = As<Uint8s>(As<Int8s>(ToBytes(signs)) < 0);
  const auto clipped = As<Uint8s>(below > int8_t{kType.largest - 1});
  counts.low -= clipped & negative;
  counts.high -= clipped;  // Its caller takes off the low ones.
  const Uint8s codes = As<Uint8s>(Least(below, static_cast<int8_t>(ceiling - 1) + Int8s{})) + 1;
  const Uint8s sign = negative & uint8_t{1U << (kType.bits - 1)};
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
    constexpr bool kCorrects =
        decltype(constant)::value && kType.zero != Minifloat::kSignedIfRounded;
    return std::conditional_t < kRounding == Rounding::kMultiplyEven, Multiplier,
           Divisor < kCorrects >> (scale);
  };
  ForEachBatchWithRule(run, make, [&](int64_t i, auto rule_at) {
    const auto x = [&](int64_t k) { return LoadFloats(run.in, i + k * kLanes); };
    const auto rule = [&](int64_t k) { return rule_at(i + k * kLanes); };
    Floats quotients[kVectors];
    for (int k = 0; k < kVectors; ++k) quotients[k] = rule(k).Quick(x(k), k);
    const auto codes = [&] {
      Words signs[kVectors];
      for (int k = 0; k < kVectors; ++k) {
        signs[k] = kType.zero == Minifloat::kSignedIfRounded
                       ? As<Words>(quotients[k] + kVanishing<kRounding>)
                       : rule(k).SignOf(x(k), quotients[k]);
      }
      return MinifloatCodes<kType, kRounding>(quotients, signs, ceiling, counts);
    };
    if (!AnyNan(quotients)) [[likely]] {
      Put<uint8_t>(run, i, InByteOrder(As<Words>(codes())));
      return;
    }
    Words nan_codes[kVectors];  // none of which is 0
    for (int k = 0; k < kVectors; ++k) {
      const Floats quotient = rule(k).Exact(x(k));
      const Words sign = kType.bits == 8 ? Sign(x(k)) >> 24 : Words{};
      nan_codes[k] = SelectWords(IsNan(quotient), sign | kType.nan, Words{});
      quotients[k] = Select(IsNan(quotient), Floats{}, quotient);
      nan_counts = CountIf(IsNan(quotient), nan_counts);
    }
    const auto nans = As<Uint8s>(ToUnsignedBytes(ToShorts(nan_codes[0], nan_codes[1]),
                                                 ToShorts(nan_codes[2], nan_codes[3])));
    Put<uint8_t>(run, i, InByteOrder(As<Words>(nans == 0 ? codes() : nans)));
  });
  tally.nan += Sum(nan_counts);
  counts.high -= counts.low;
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

// The value of 8-bit codes that are numbers, each in the highest bits of its lane.
template <const Minifloat& kType>
Floats NumberOf(Words code) {
  constexpr int kShift = 1 + kType.mantissa_bits;
  constexpr uint32_t kBias = static_cast<uint32_t>(127 - kType.bias) << 23;
  const auto normal = As<Floats>(((code & ~kSignBit) >> kShift) + kBias);
  // A subnormal code, read as a normal one, lies halfway between its value and the smallest normal.
  const Floats magnitude = Min(normal, MultiplyAdd(normal, Splat(2), Splat(-2 * As<float>(kBias))));
  return As<Floats>(As<Words>(magnitude) | (code & kSignBit));
}

// The same of any codes.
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
  if constexpr (kType.zero == Minifloat::kUnsigned) return !AnyByte(codes == uint8_t{kType.nan});
  return !AnyByte((codes & 0x7f) > uint8_t{kType.largest});
}

// The values of a batch of 8-bit codes that are numbers.
template <const Minifloat& kType>
void NumbersOf(const uint8_t* codes, Floats (&values)[kVectors]) {
  if constexpr (kType.largest >> kType.mantissa_bits < 31) {
    // With its mantissa lined up, the code is a float16 but for its bias.
    constexpr int kShift = 10 - kType.mantissa_bits;
    uint16_t halves[kBatch];
    for (int64_t i = 0; i < kBatch; i += kBatch / 2) {
      Store(halves + i,
            As<Uint16s>(WidenBytes(codes + i)) << kShift & uint16_t{0x8000 | 0x7f << kShift});
    }
    for (int64_t k = 0; k < kVectors; ++k) {
      values[k] = LoadHalves(halves + k * kLanes) * float{1 << (15 - kType.bias)};
    }
  } else {
    for (int64_t k = 0; k < kVectors; ++k) {
      values[k] = NumberOf<kType>(Widen<uint8_t>(codes + k * kLanes) << 24);
    }
  }
}

template <const Minifloat& kType>
[[gnu::flatten]] void DecodeBytes(const Run& given, Tally& tally) {
  const Run run = given;
  Words nans{};
  const auto make = [](Floats scale, Words, auto) { return scale; };
  ForEachBatchWithRule<64>(run, make, [&](int64_t i, auto scale_at) {
    if (AreNumbers<kType>(Load<Uint8s>(At<uint8_t>(run.in, i)))) [[likely]] {
      Floats values[kVectors];
      NumbersOf<kType>(At<uint8_t>(run.in, i), values);
      for (int64_t k = 0; k < kVectors; ++k) {
        Put<float>(run, i + k * kLanes, values[k] * scale_at(i + k * kLanes));
      }
    } else {
      PutValues(run, i, nans, [&](int64_t at) {
        return ValueOf<kType>(Widen<uint8_t>(At<uint8_t>(run.in, at)) << 24) * scale_at(at);
      });
    }
  });
  tally.nan += Sum(nans);
}

inline constexpr Table16 kE2m1Levels = Tabulate16([](int code) {
  constexpr float kMagnitudes[] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};
  return code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8];
});

template <const Minifloat& kType>
constexpr Loop MinifloatDecoder(Decoding /*decoding*/) {
  if constexpr (kType.bits == 4) {
    return DecodeLevels<kE2m1Levels>;
  } else {
    return DecodeBytes<kType>;
  }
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
  Format format{.name = name,
                .unit_elements = 8 / kType.bits,
                .scales = &kProfileScales,
                .castable = true,
                .saturates_by_choice = kType.bits == 8,
                .high = ((kOne + kType.largest % kOne) << kExponent) / kOne,
                .decoder = MinifloatDecoder<kType>,
                .encoder = encoder};
  if constexpr (kHasInfinity<kType>) format.count_infinite = CountInfinite<uint8_t, kType.overflow>;
  return format;
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
