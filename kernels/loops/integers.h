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

// One rounding rule with its parameters. Its "rounded" values are kRounder plus a code, less the
// zero point unless the rule adds that before it rounds.
template <Rounding kRounding, class Code, bool kConstant>
class Quantizer {
 public:
  Quantizer(Floats scale, Words zero_point, const Bounds& bounds)
      : scale_(scale), divisor_(scale), zero_(ToFloats(zero_point)) {
    const Floats later = kAddsZeroPoint ? Floats{} : zero_;
    low_ = Splat(kRounder + static_cast<float>(bounds.low)) - later;
    high_ = Splat(kRounder + static_cast<float>(bounds.high)) - later;
    rebase_ = (kAddsZeroPoint ? Words{} : zero_point) - (As<uint32_t>(kRounder) + kPackBias<Code>);
  }

  // NaN asks for Careful(x).
  Floats Quick(Floats x) const { return Round(kDivides ? divisor_.Quick(x) : Multiply(x)); }

  Floats Careful(Floats x, bool nan_to_lowest) const {
    const Floats rounded = Round(kDivides ? divisor_.Exact(x) : Multiply(x));
    const Floats zero = (kAddsZeroPoint ? zero_ : Floats{}) + kRounder;
    return Select(IsNan(rounded), nan_to_lowest ? low_ : Clamp(zero), rounded);
  }

  Words ClampAndCount(Floats rounded, Counts& counts) const {
    counts.low = CountIf(Less(rounded, low_), counts.low);
    counts.high = CountIf(Less(high_, rounded), counts.high);
    return As<Words>(Clamp(rounded)) + rebase_;
  }

 private:
  using enum Rounding;
  static constexpr bool kDivides =
      kRounding == kDivideEven || kRounding == kDivideAway || kRounding == kDivideAddHalf;
  static constexpr bool kAddsZeroPoint = kRounding == kMultiplyAddEven || kRounding == kFusedEven;

  Floats Multiply(Floats x) const {
    if constexpr (kRounding == kFusedEven) return Fma(x, scale_, zero_);
    if constexpr (kRounding == kMultiplyAddEven) return x * scale_ + zero_;
    return x * scale_;
  }

  static Floats Round(Floats x) {
    if constexpr (kRounding == kDivideAway || kRounding == kMultiplyAway) {
      x = Truncate(NudgeAway(x));
    } else if constexpr (kRounding == kDivideAddHalf) {
      x = Truncate(x + WithSign(0.5f, x));
    }
    return x + kRounder;
  }

  Floats Clamp(Floats rounded) const { return Min(Max(rounded, low_), high_); }

  Floats scale_;
  Divisor<kConstant && kDivides> divisor_;
  Floats zero_;
  Floats low_;
  Floats high_;
  Words rebase_;
};

template <class Code, Rounding kRounding>
[[gnu::flatten]] void Quantize(const Run& given, Tally& tally) {
  // Loops work on a copy, which the compiler knows that their stores cannot change.
  const Run run = given;
  Counts counts;
  const auto make = [&](Floats scale, Words zero_point, auto constant) {
    return Quantizer<kRounding, Code, decltype(constant)::value>(scale, zero_point, run.bounds);
  };
  ForEachBatchWithRule(run, make, [&](int64_t i, auto rule_at) {
    Floats rounded[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      rounded[k] = rule_at(i + k * kLanes).Quick(LoadFloats(run.in, i + k * kLanes));
    }
    if (AnyNan(rounded)) [[unlikely]] {
      for (int64_t k = 0; k < kVectors; ++k) {
        const Floats x = LoadFloats(run.in, i + k * kLanes);
        counts.nan = CountIf(IsNan(x), counts.nan);
        rounded[k] = rule_at(i + k * kLanes).Careful(x, run.bounds.nan_to_lowest);
      }
    }
    Words codes[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      codes[k] = rule_at(i + k * kLanes).ClampAndCount(rounded[k], counts);
    }
    PutCodes<Code>(run, i, codes);
  });
  counts.AddTo(tally);
}

// Writes value(index, scale, zero_point) for each vector of a run.
template <class Value>
void DecodeScaled(const Run& run, Value value) {
  const auto make = [&](Floats scale, Words zero_point, auto) {
    return [=](int64_t i) { return value(i, scale, zero_point); };
  };
  ForEachBatchWithRule(run, make, [&](int64_t i, auto rule_at) {
    for (int64_t k = 0; k < kBatch; k += kLanes) Put<float>(run, i + k, rule_at(i + k)(i + k));
  });
}

template <class Code, bool kFused>
[[gnu::flatten]] void Dequantize(const Run& given) {
  const Run run = given;
  DecodeScaled(run, [&](int64_t i, Floats scale, Words zero_point) {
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
