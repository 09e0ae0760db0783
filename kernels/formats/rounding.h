// Between float32 and integer codes that have a scale and a zero point.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/formats/format.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

// Adding this rounds a value below 2^22 to an integer, ties to even, and leaves that integer in the
// low bits. Larger values keep their order, so they still clamp and count.
inline constexpr float kRounder = 0x1.8p23f;

template <Rounding kRounding>
inline constexpr bool kInFloat16 =
    kRounding == Rounding::kDivideFloat16 || kRounding == Rounding::kDivideAddFloat16;
template <Rounding kRounding>
inline constexpr bool kInBfloat16 =
    kRounding == Rounding::kDivideBfloat16 || kRounding == Rounding::kDivideAddBfloat16;
template <Rounding kRounding>
inline constexpr bool kNarrows = kInFloat16<kRounding> || kInBfloat16<kRounding>;

// The largest quotient that is zero in the type that the rule holds it in.
template <Rounding kRounding>
inline constexpr float kVanishing =
    kInFloat16<kRounding> ? 0x1p-25f : (kInBfloat16<kRounding> ? 0x1p-134f : 0);

// Rounds a quotient to the precision of the 16-bit type that the rule holds it in, if there is one.
// Where that type's range ends, codes have long been 0 or clipped.
template <Rounding kRounding>
Floats NarrowNumber(Floats x) {
  if constexpr (kNarrows<kRounding>) {
    constexpr int kDropped = kInFloat16<kRounding> ? 13 : 16;
    const auto bits = As<Words>(x);
    const Words rounded = bits + ((1U << (kDropped - 1)) - 1) + (bits >> kDropped & 1);
    return As<Floats>(rounded & (~0U << kDropped));
  }
  return x;
}

// The same, where the quotient may be NaN.
template <Rounding kRounding>
Floats Narrow(Floats x) {
  return kNarrows<kRounding> ? Select(IsNan(x), x, NarrowNumber<kRounding>(x)) : x;
}

// The same in fewer steps. A huge quotient gives NaN, and a subnormal one stays.
template <Rounding kRounding>
Floats NarrowOrNan(Floats x) {
  if constexpr (kNarrows<kRounding>) {
    // The sum's last place is that of the type, whatever the sign of x.
    const auto binade = As<Floats>(As<Words>(x) & 0x7f800000);
    const Floats rounder = binade * (kInFloat16<kRounding> ? 0x1.8p13f : 0x1.8p16f);
    return (x + rounder) - rounder;
  }
  return x;
}

// One rounding rule with its parameters.
template <Rounding kRounding, bool kConstant>
class Quantizer {
 public:
  Quantizer(Floats scale, Words zero_point, int32_t middle)
      : divisor_(scale), zero_point_(zero_point), middle_(SplatWord(middle)) {}

  // What is still to be added to a rounded value to make it a code.
  Words rest() const {
    if constexpr (kAddsToQuotient) return middle_;
    return kAddsZeroPoint ? Words{} : zero_point_;
  }

  // The rounded value, or INT32_MIN to ask for Careful.
  Words Quick(Floats x, int64_t k) const {
    x = kDivides ? Finish<NarrowOrNan<kRounding>>(divisor_.Quick(x, k)) : Multiply(x);
    return kTiesToEven ? RoundToWords(x) : ToWords(Nudge(x));
  }

  // The code, for any input.
  Words Careful(Floats x, const Bounds& bounds, Counts& counts) const {
    counts.nan = CountIf(IsNan(x), counts.nan);
    x = kDivides ? Finish<Narrow<kRounding>>(divisor_.Exact(x)) : Multiply(x);
    x = (kTiesToEven ? x : Truncate(Nudge(x))) + kRounder + ToFloats(rest());
    const Floats low = Splat(kRounder + static_cast<float>(bounds.low));
    const Floats high = Splat(kRounder + static_cast<float>(bounds.high));
    counts.low = CountIf(Less(x, low), counts.low);
    counts.high = CountIf(Less(high, x), counts.high);
    if (!bounds.nan_to_lowest) x = Select(IsNan(x), kRounder + ToFloats(zero_point_), x);
    return As<Words>(Min(Max(x, low), high)) - As<uint32_t>(kRounder);
  }

 private:
  using enum Rounding;
  static constexpr bool kAddsToQuotient = kRounding == kDivideAddEven ||
                                          kRounding == kDivideAddFloat16 ||
                                          kRounding == kDivideAddBfloat16;
  static constexpr bool kDivides = kRounding == kDivideEven || kRounding == kDivideAway ||
                                   kRounding == kDivideAddHalf || kRounding == kDivideFloat16 ||
                                   kRounding == kDivideBfloat16 || kAddsToQuotient;
  static constexpr bool kTiesToEven =
      kRounding != kDivideAway && kRounding != kMultiplyAway && kRounding != kDivideAddHalf;
  static constexpr bool kAddsZeroPoint = kRounding == kMultiplyAddEven || kRounding == kFusedEven;

  template <Floats (*kNarrow)(Floats)>
  Floats Finish(Floats quotient) const {
    quotient = kNarrow(quotient);
    if constexpr (!kAddsToQuotient) return quotient;
    return kNarrow(quotient + ToFloats(zero_point_ - middle_));
  }

  Floats Multiply(Floats x) const {
    if constexpr (kRounding == kFusedEven) return Fma(x, divisor_.scale(), ToFloats(zero_point_));
    if constexpr (kRounding == kMultiplyAddEven)
      return x * divisor_.scale() + ToFloats(zero_point_);
    return x * divisor_.scale();
  }

  static Floats Nudge(Floats x) {
    return kRounding == kDivideAddHalf ? x + WithSign(0.5f, x) : NudgeAway(x);
  }

  Divisor<kConstant && kDivides> divisor_;
  Words zero_point_;
  Words middle_;
};

template <Rounding kRounding, class Body>
void ForEachBatchWithQuantizer(const Run& run, Body body) {
  const auto make = [middle = run.bounds.middle](Floats scale, Words zero_point, auto constant) {
    return Quantizer<kRounding, decltype(constant)::value>(scale, zero_point, middle);
  };
  ForEachBatchWithRule(run, make, body);
}

// Loops work on a copy of their run, which the compiler knows that their stores cannot change.
template <class Code, Rounding kRounding>
[[gnu::flatten, gnu::noinline]] void QuantizeCarefully(const Run& given, Tally& tally) {
  const Run run = given;
  Counts counts;
  ForEachBatchWithQuantizer<kRounding>(run, [&](int64_t i, auto rule_at) {
    Words codes[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      const int64_t at = i + k * kLanes;
      codes[k] = rule_at(at).Careful(LoadFloats(run.in, at), run.bounds, counts) - kPackBias<Code>;
    }
    PutCodes<Code>(run, i, codes);
  });
  counts.AddTo(tally);
}

// Clamps and counts one-byte codes in byte lanes, a whole batch to an operation. Returns false, and
// tallies nothing, if a value needed care.
template <Rounding kRounding>
bool QuantizeBytes(const Run& run, Tally& tally) {
  const auto lowest = static_cast<int16_t>(run.bounds.low);
  const auto span = static_cast<uint8_t>(run.bounds.high - run.bounds.low);
  ByteCounts counts;
  Int8s least{};
  ForEachBatchWithQuantizer<kRounding>(run, [&](int64_t i, auto rule_at) {
    const auto rule = [&](int64_t k) { return rule_at(i + k * kLanes); };
    const auto rounded = [&](int64_t k) {
      return rule(k).Quick(LoadFloats(run.in, i + k * kLanes), k);
    };
    const auto from_lowest = [&](int64_t k) {
      return AddSaturated(ToShorts(rounded(k), rounded(k + 1)),
                          ToShorts(rule(k).rest(), rule(k + 1).rest()) - lowest);
    };
    const Shorts a = from_lowest(0);
    const Shorts b = from_lowest(2);
    // In any order, the upper bytes tell what lies below 0 or above 255.
    const auto upper = As<Int8s>(As<Words>(As<Uint16s>(a) >> 8) | (As<Words>(b) & 0xff00ff00));
    auto codes = As<Uint8s>(ToUnsignedBytes(a, b));
    least = Least(upper, least);
    counts.low -= As<Uint8s>(upper < 0);
    if (span == 255) {
      counts.high -= As<Uint8s>(upper > 0);
    } else {
      // Takes one off for each code that fits. The end adds one for each code.
      const Uint8s given = codes;
      codes = Least(given, span + Uint8s{});
      counts.high += As<Uint8s>(codes == given);
    }
    Put<uint8_t>(run, i, InByteOrder(As<Words>(codes + static_cast<uint8_t>(lowest))));
  });
  if (AnyByte(least == INT8_MIN)) return false;
  if (span != 255) counts.high += static_cast<uint8_t>(run.count / kBatch);
  counts.AddTo(tally);
  return true;
}

template <class Code, Rounding kRounding>
[[gnu::flatten]] void Quantize(const Run& run, Tally& tally) {
  if constexpr (sizeof(Code) == 1) {
    ForEachPart<float, Code>(run, [&](const Run part) {
      if (!QuantizeBytes<kRounding>(part, tally))
        QuantizeCarefully<Code, kRounding>(Run(part), tally);
    });
  } else {
    QuantizeCarefully<Code, kRounding>(run, tally);
  }
}

// An int32 code has more digits than float32, so the zero point is added in double precision, which
// the vector layer lacks. Such tensors are biases, and small.
template <Rounding kRounding>
void QuantizeToInt32(const Run& given, Tally& tally) {
  const Run run = given;
  const RunParameters& parameters = run.parameters;
  const double low = run.bounds.low;
  const double high = run.bounds.high;
  for (int64_t i = 0; i < run.count; ++i) {
    const auto x = Load<float>(At<float>(run.in, i));
    const int64_t at = parameters.varying ? i >> parameters.shift : 0;
    const float factor = parameters.factor[at];
    const double zero = parameters.zero_point[at & parameters.zero_point_mask];
    double code =
        __builtin_rintf(kRounding == Rounding::kDivideEven ? x / factor : x * factor) + zero;
    tally.nan += __builtin_isnan(x) ? 1 : 0;
    tally.low += code < low ? 1 : 0;
    tally.high += code > high ? 1 : 0;
    if (__builtin_isnan(code)) code = run.bounds.nan_to_lowest ? low : zero;
    code = code < low ? low : code;
    Store(At<int32_t>(run.out, i), static_cast<int32_t>(code > high ? high : code));
  }
}

// Writes value(index, scale, zero_point) for each vector of a run of `Code`.
template <class Code, class Value>
void DecodeScaled(const Run& run, Value value) {
  const auto make = [&](Floats scale, Words zero_point, auto) {
    return [=](int64_t i) { return value(i, scale, zero_point); };
  };
  ForEachBatchWithRule<64 / sizeof(Code)>(run, make, [&](int64_t i, auto rule_at) {
    for (int64_t k = 0; k < kBatch; k += kLanes) Put<float>(run, i + k, rule_at(i + k)(i + k));
  });
}

// For four-bit codes that stand for these levels times a scale.
template <const Table16& kLevels>
[[gnu::flatten]] void DecodeLevels(const Run& given, Tally& /*tally*/) {
  const Run run = given;
  const auto make = [](Floats scale, Words, auto) { return scale; };
  ForEachBatchWithRule<64>(run, make, [&](int64_t i, auto scale_at) {
    Floats levels[kVectors];
    LookUpFour(kLevels, At<uint8_t>(run.in, i), levels);
    for (int64_t k = 0; k < kVectors; ++k) {
      Put<float>(run, i + k * kLanes, levels[k] * scale_at(i + k * kLanes));
    }
  });
}

template <class Code, bool kFused>
[[gnu::flatten]] void Dequantize(const Run& given, Tally& /*tally*/) {
  const Run run = given;
  DecodeScaled<Code>(run, [&](int64_t i, Floats scale, Words zero_point) {
    if constexpr (sizeof(Code) == 4) {
      // The difference may not fit int32. Its two halves are exact, so their sum rounds once.
      const Words code = Load<Words>(At<Code>(run.in, i)) ^ kSignBit;
      const Words zero = zero_point ^ kSignBit;
      return (ToFloats((code >> 16) - (zero >> 16)) * 0x1p16f +
              ToFloats((code & 0xffff) - (zero & 0xffff))) *
             scale;
    } else if constexpr (kFused) {
      return Fma(ToFloats(Widen<Code>(At<Code>(run.in, i))), scale, ToFloats(-zero_point) * scale);
    } else {
      return ToFloats(Widen<Code>(At<Code>(run.in, i)) - zero_point) * scale;
    }
  });
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
