// From integer codes to other integer codes.

#pragma once

#include <cstdint>

#include "kernels/formats/format.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

// These rules need 64-bit lanes, which the vector layer lacks, so they are plain loops that the
// compiler vectorizes. Large one-byte tensors only run them to fill a ByteTable.

// Writes step(i, q - z_in) + z_out, clamped to the run's bounds unless copied(i).
template <class Code, class Step, class Copied>
void RescaleEach(const RunParameters& source, const Run& run, Tally& tally, Step step,
                 Copied copied) {
  const auto each = [&](auto source_zero_at, auto zero_at) {
    int32_t below = 0;
    int32_t above = 0;
    for (int64_t i = 0; i < run.count; ++i) {
      const int32_t low = copied(i) ? INT32_MIN : run.bounds.low - zero_at(i);
      const int32_t high = copied(i) ? INT32_MAX : run.bounds.high - zero_at(i);
      const auto x = step(i, int64_t{Load<Code>(At<Code>(run.in, i))} - source_zero_at(i));
      below += x < low ? 1 : 0;
      above += x > high ? 1 : 0;
      const auto floored = x < low ? low : x;
      const int32_t code = static_cast<int32_t>(floored > high ? high : floored) + zero_at(i);
      Store(At<float>(run.out, i), static_cast<float>(code));
    }
    tally.low += below;
    tally.high += above;
  };
  const RunParameters& target = run.parameters;
  if (source.varying || target.varying) {
    each([&](int64_t i) { return source.zero_point[i & source.zero_point_mask]; },
         [&](int64_t i) { return target.zero_point[i & target.zero_point_mask]; });
  } else {
    each([zero = *source.zero_point](int64_t) { return zero; },
         [zero = *target.zero_point](int64_t) { return zero; });
  }
}

// MindSpore's: the ratio of the scales in double precision, and a plain copy between equal
// parameters.
template <class Code>
void RescaleByDouble(const RunParameters& source, const Run& run, Tally& tally) {
  const RunParameters& target = run.parameters;
  const int64_t from = source.varying ? 1 : 0;
  const int64_t to = target.varying ? 1 : 0;
  RescaleEach<Code>(
      source, run, tally,
      [&](int64_t i, int64_t v) {
        const double ratio = double{source.factor[i * from]} / double{target.factor[i * to]};
        const double x = ratio * static_cast<int32_t>(v);
        return __builtin_trunc(x + __builtin_copysign(0x1.fffffffffffffp-2, x));
      },
      [&](int64_t i) {
        return source.factor[i * from] == target.factor[i * to] &&
               source.zero_point[i & source.zero_point_mask] ==
                   target.zero_point[i & target.zero_point_mask];
      });
}

// LiteRT's: a 31-bit multiplier, and a shift that rounds a second time.
template <class Code>
void RescaleBy31Bits(const RunParameters& source, const Run& run, Tally& tally) {
  int exponent = 0;
  const double fraction =
      __builtin_frexp(double{*source.factor} / double{*run.parameters.factor}, &exponent);
  auto multiplier = static_cast<int64_t>(__builtin_round(fraction * 0x1p31));
  if (multiplier == int64_t{1} << 31) {
    multiplier /= 2;
    ++exponent;
  }
  if (exponent < -31) multiplier = exponent = 0;
  // From a shift of 18 on, every result but zero is clipped.
  const int left = exponent < 0 ? 0 : (exponent > 18 ? 18 : exponent);
  const int right = exponent > 0 ? 0 : -exponent;
  const int64_t half = (int64_t{1} << right) >> 1;
  RescaleEach<Code>(
      source, run, tally,
      [&](int64_t, int64_t v) {
        const int64_t high = (v * multiplier + (int64_t{1} << (30 - left))) >> (31 - left);
        return high < 0 ? -((half - high) >> right) : (high + half) >> right;
      },
      [](int64_t) { return false; });
}

// XNNPACK's: a multiplier with 8 fractional bits.
template <class Code>
void RescaleBy8Bits(const RunParameters& source, const Run& run, Tally& tally) {
  const auto multiplier =
      static_cast<int32_t>(__builtin_rintf(256 * (*source.factor / *run.parameters.factor)));
  RescaleEach<Code>(
      source, run, tally,
      [&](int64_t, int64_t v) { return (static_cast<int32_t>(v) * multiplier + 128) >> 8; },
      [](int64_t) { return false; });
}

template <class Code>
[[gnu::flatten]] void Rescale(Rescaling rule, const RunParameters& source, const Run& given,
                              Tally& tally) {
  const Run run = given;
  if constexpr (sizeof(Code) == 1) {
    if (rule == Rescaling::kDoubleRatio) return RescaleByDouble<Code>(source, run, tally);
    if (rule == Rescaling::kFixedPoint8) return RescaleBy8Bits<Code>(source, run, tally);
  }
  RescaleBy31Bits<Code>(source, run, tally);
}

[[gnu::flatten]] inline void LookUp(const Run& run, const ByteTable& given_table, Tally& tally) {
  static constexpr uint8_t kBits[16] = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const ByteTable table = given_table;
  ForEachPart<uint8_t, uint8_t>(run, [&](const Run part) {
    ByteCounts counts;
    ForEachBatch<64>(part, [&](int64_t i) {
      const auto x = Load<Words>(At<uint8_t>(part.in, i));
      const auto at = [](const uint8_t* entries, Words index) {
        return As<Int8s>(LookUpBytes(entries, index));
      };
      const Words low = x & 0x0f0f0f0f;
      const Words high = x >> 4 & 0x0f0f0f0f;
      const Int8s carries =
          As<Int8s>(x) < 0 ? at(table.carries[1], low) : at(table.carries[0], low);
      const Int8s bit = at(kBits, high);
      auto codes = As<Uint8s>(at(table.by_high, high)) + As<Uint8s>(at(table.by_low, low)) -
                   As<Uint8s>((carries & bit) == bit);
      const auto ordered = As<Int8s>(x ^ (table.flip * 0x01010101U));
      const Int8s before = ordered < table.first;
      const Int8s after = ordered > table.last;
      counts.low -= As<Uint8s>(before);
      counts.high -= As<Uint8s>(after);
      codes = before < 0 ? table.before_first + Uint8s{} : codes;
      Put<uint8_t>(part, i, after < 0 ? table.after_last + Uint8s{} : codes);
    });
    counts.AddTo(tally);
  });
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
