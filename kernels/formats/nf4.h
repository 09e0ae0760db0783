// NormalFloat as bitsandbytes writes it: 16 levels, with a scale for each block of 64.

#pragma once

#include <cstdint>

#include "kernels/formats/format.h"
#include "kernels/formats/rounding.h"
#include "kernels/isa/groups.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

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

inline constexpr Table16 kNf4Table = Tabulate16([](int i) { return kNf4Levels[i]; });

// Entry i is where level i ends.
inline constexpr Table16 kNf4Borders =
    Tabulate16([](int i) { return i < 15 ? (kNf4Levels[i] + kNf4Levels[i + 1]) / 2 : 0; });

// Up to this magnitude, Nf4Code's cubic gives the code or the one below, with 0.35 to spare.
inline constexpr float kNf4Reach = 1.0625f;

inline Words Nf4Code(Floats x) {
  constexpr float kTerms[] = {0.39f, 11.29f, 7.15f};
  Floats cubic = Splat(-4.21f);
  for (const float term : kTerms) cubic = MultiplyAdd(cubic, x, Splat(term));
  const Words guess = ToWords(cubic);
  return CountIf(Less(LookUp16(kNf4Borders.values, guess), x), guess);
}

template <bool kDivides>
[[gnu::flatten]] void EncodeNf4(const Run& given, Tally& tally) {
  const Run run = given;
  Counts counts;
  const auto make = [](Floats scale, Words, auto) { return scale; };
  ForEachBatchWithRule(run, make, [&](int64_t i, auto scale_at) {
    const auto x = [&](int64_t k) { return LoadFloats(run.in, i + k * kLanes); };
    Floats scaled[kVectors];
    Words largest{};  // in bits, where NaN is the largest of all
    for (int64_t k = 0; k < kVectors; ++k) {
      const Floats scale = scale_at(i + k * kLanes);
      scaled[k] = kDivides ? x(k) / scale : x(k) * scale;
      largest = Greatest(largest, As<Words>(Abs(scaled[k])));
    }
    const Mask beyond = Less(Splat(kNf4Reach), As<Floats>(largest));
    if (Any(beyond, IsNan(As<Floats>(largest)))) [[unlikely]] {
      for (int64_t k = 0; k < kVectors; ++k) {
        counts.nan = CountIf(IsNan(x(k)), counts.nan);
        // Clipped means nearer to one more level, as far beyond the last as the one before it.
        counts.low = CountIf(Less(scaled[k], Splat(-2 - kNf4Borders.values[0])), counts.low);
        counts.high = CountIf(Less(Splat(2 - kNf4Borders.values[14]), scaled[k]), counts.high);
        scaled[k] = Select(IsNan(scaled[k]), Floats{}, Min(Max(scaled[k], Splat(-1)), Splat(1)));
      }
    }
    Words codes[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) codes[k] = Nf4Code(scaled[k]);
    PutCodes<int8_t>(run, i, codes);
  });
  counts.AddTo(tally);
}

inline Loop Nf4Encoder(Rounding rounding) {
  return rounding == Rounding::kDivideEven ? EncodeNf4<true> : EncodeNf4<false>;
}

inline bool IsNf4Scale(float scale) { return As<uint32_t>(scale + 0.0f) <= As<uint32_t>(FLT_MAX); }

inline void ComputeNf4Scales(const float* min, const float* max, int64_t count,
                             ScaleTerms /*terms*/, float* scale) {
  for (int64_t i = 0; i < count; ++i) scale[i] = MagnitudeOf(min[i], max[i]);
}

inline constexpr ScaleRule kNf4Scales = {
    .last_type = ScaleType::kFloat32,
    .compute = ComputeNf4Scales,
    .admits = AllOf<IsNf4Scale>,
    .admitted = "finite and not negative",
    .floor = 1e-38f,
    .multiplies = true,
};

constexpr Format NormalFloats(std::string_view name) {
  return {.name = name,
          .unit_elements = 2,
          .bit_order = BitOrder::kHighFirst,
          .block = 64,
          .flat = true,
          .scales = &kNf4Scales,
          .high = 1,
          .decoder = Only<DecodeLevels<kNf4Table>>,
          .encoder = Nf4Encoder};
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
