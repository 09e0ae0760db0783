// Between float32 and integer codes.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/loops/loops.h"
#include "kernels/loops/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

// Adding this rounds a value below 2^22 to an integer, ties to even, and leaves that integer in the
// low bits. Larger values keep their order, so they still clamp and count.
inline constexpr float kRounder = 0x1.8p23f;

// Rounds a quotient to the precision of the 16-bit type that the rule holds it in, if there is one.
// Where that type's range ends, codes have long been 0 or clipped.
template <Rounding kRounding>
Floats Narrow(Floats x) {
  if constexpr (kRounding == Rounding::kDivideFloat16 || kRounding == Rounding::kDivideBfloat16) {
    constexpr int kDropped = kRounding == Rounding::kDivideFloat16 ? 13 : 16;
    const auto bits = As<Words>(x);
    const Words rounded = bits + ((1U << (kDropped - 1)) - 1) + (bits >> kDropped & 1);
    return Select(IsNan(x), x, As<Floats>(rounded & (~0U << kDropped)));
  }
  return x;
}

// One rounding rule with its parameters.
template <Rounding kRounding, bool kConstant>
class Quantizer {
 public:
  Quantizer(Floats scale, Words zero_point) : divisor_(scale), zero_point_(zero_point) {}

  // What is still to be added to a rounded value to make it a code.
  Words rest() const { return kAddsZeroPoint ? Words{} : zero_point_; }

  // The rounded value, or INT32_MIN to ask for Careful.
  Words Quick(Floats x) const {
    x = kDivides ? Narrow<kRounding>(divisor_.Quick(x)) : Multiply(x);
    return kTiesToEven ? RoundToWords(x) : ToWords(Nudge(x));
  }

  // The code, for any input.
  Words Careful(Floats x, const Bounds& bounds, Counts& counts) const {
    counts.nan = CountIf(IsNan(x), counts.nan);
    x = kDivides ? Narrow<kRounding>(divisor_.Exact(x)) : Multiply(x);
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
  static constexpr bool kDivides = kRounding == kDivideEven || kRounding == kDivideAway ||
                                   kRounding == kDivideAddHalf || kRounding == kDivideFloat16 ||
                                   kRounding == kDivideBfloat16;
  static constexpr bool kTiesToEven =
      kRounding != kDivideAway && kRounding != kMultiplyAway && kRounding != kDivideAddHalf;
  static constexpr bool kAddsZeroPoint = kRounding == kMultiplyAddEven || kRounding == kFusedEven;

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
};

// Finishes one-byte codes in 16-bit lanes, which takes half the operations of doing it in 32.
template <class Code>
class ByteWriter {
 public:
  explicit ByteWriter(const Bounds& bounds)
      : low_(Biased(bounds.low)),
        high_(Biased(bounds.high)),
        narrowed_(bounds.high - bounds.low < 255) {}

  // Writes a batch, unless one of its values needs care.
  template <class RuleAt>
  bool Write(const Run& run, int64_t i, RuleAt rule_at) {
    Shorts halves[2];
    for (int64_t k = 0; k < 2; ++k) {
      const int64_t at = i + 2 * k * kLanes;
      halves[k] = ToShorts(rule_at(at).Quick(LoadFloats(run.in, at)),
                           rule_at(at + kLanes).Quick(LoadFloats(run.in, at + kLanes)));
    }
    if (AnyLowest(halves[0] < halves[1] ? halves[0] : halves[1])) [[unlikely]]
      return false;
    for (int64_t k = 0; k < 2; ++k) {
      const int64_t at = i + 2 * k * kLanes;
      Shorts& x = halves[k];
      x = AddSaturated(x, ToShorts(rule_at(at).rest(), rule_at(at + kLanes).rest()) - kBias);
      below_ = CountLess(x, low_, below_);
      above_ = CountLess(high_, x, above_);
    }
    if (narrowed_) {
      for (Shorts& x : halves) {
        x = x > low_ ? x : low_;
        x = x < high_ ? x : high_;
      }
    }
    Put<Code>(run, i, ToBytes(halves[0], halves[1]) ^ (kPackBias<Code> * 0x01010101));
    return true;
  }

  void AddTo(Tally& tally) const {
    tally.low += Sum(below_);
    tally.high += Sum(above_);
  }

 private:
  static constexpr auto kBias = static_cast<int16_t>(kPackBias<Code>);
  static Shorts Biased(int32_t code) { return Shorts{} + static_cast<int16_t>(code - kBias); }

  Shorts low_;
  Shorts high_;
  bool narrowed_;
  Shorts below_{};
  Shorts above_{};
};

template <class Code, Rounding kRounding>
[[gnu::flatten]] void Quantize(const Run& given, Tally& tally) {
  // Loops work on a copy, which the compiler knows that their stores cannot change.
  const Run run = given;
  ByteWriter<Code> bytes(run.bounds);
  Counts counts;
  const auto make = [](Floats scale, Words zero_point, auto constant) {
    return Quantizer<kRounding, decltype(constant)::value>(scale, zero_point);
  };
  ForEachBatchWithRule(run, make, [&](int64_t i, auto rule_at) {
    if constexpr (sizeof(Code) == 1) {
      if (bytes.Write(run, i, rule_at)) [[likely]]
        return;
    }
    Words codes[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      const int64_t at = i + k * kLanes;
      codes[k] = rule_at(at).Careful(LoadFloats(run.in, at), run.bounds, counts) - kPackBias<Code>;
    }
    PutCodes<Code>(run, i, codes);
  });
  bytes.AddTo(tally);
  counts.AddTo(tally);
}

// Writes value(index, scale, zero_point) for each vector of a run of `Code`.
template <class Code, bool kHoldsNan, class Value>
void DecodeScaled(const Run& run, Tally& tally, Value value) {
  Words nans{};
  const auto make = [&](Floats scale, Words zero_point, auto) {
    return [=](int64_t i) { return value(i, scale, zero_point); };
  };
  ForEachBatchWithRule<64 / sizeof(Code)>(run, make, [&](int64_t i, auto rule_at) {
    if constexpr (kHoldsNan) {
      PutValues(run, i, nans, [&](int64_t at) { return rule_at(at)(at); });
    } else {
      for (int64_t k = 0; k < kBatch; k += kLanes) Put<float>(run, i + k, rule_at(i + k)(i + k));
    }
  });
  tally.nan += Sum(nans);
}

template <class Code, bool kFused>
[[gnu::flatten]] void Dequantize(const Run& given, Tally& tally) {
  const Run run = given;
  DecodeScaled<Code, false>(run, tally, [&](int64_t i, Floats scale, Words zero_point) {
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
