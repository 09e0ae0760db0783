// Between float32 and the integer codes of vector stores: 256 steps from a minimum to a maximum.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/isa/groups.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

// Calls body(index, range_at) for each batch, where range_at(index) is that vector's minimum and
// maximum.
template <class Body>
void ForEachBatchWithRange(const Run& run, Body body) {
  const RunParameters& given = run.parameters;
  if (given.varying) {
    const auto range_at = [&](int64_t i) {
      return Range{LoadFloats(given.min, i), LoadFloats(given.max, i)};
    };
    ForEachBatch(run, [&](int64_t i) { body(i, range_at); });
  } else {
    const Range range{Splat(*given.min), Splat(*given.max)};
    ForEachBatch(run, [&](int64_t i) { body(i, [&](int64_t) { return range; }); });
  }
}

// The code from 0 to 255, before it is clamped and truncated.
template <bool kBySteps>
Floats PlaceInRange(Floats x, const Range& range) {
  const Floats width = range.max - range.min;
  if constexpr (kBySteps) {
    const Floats step = width / 255.0f;
    return (x - range.min) / Select(Equal(step, Floats{}), Splat(1), step);
  } else {
    return Select(Equal(width, Floats{}), Floats{}, (x - range.min) / width * 255.0f);
  }
}

template <class Code, bool kBySteps>
[[gnu::flatten]] void EncodeInRange(const Run& given, Tally& tally) {
  const Run run = given;
  Counts counts;
  ForEachBatchWithRange(run, [&](int64_t i, auto range_at) {
    Floats values[kVectors];
    Words codes[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      const Floats x = values[k] = LoadFloats(run.in, i + k * kLanes);
      const Range range = range_at(i + k * kLanes);
      counts.low = CountIf(Less(x, range.min), counts.low);
      counts.high = CountIf(Less(range.max, x), counts.high);
      // PutCodes adds the 128 back for uint8.
      codes[k] = ToWords(Min(Max(PlaceInRange<kBySteps>(x, range), Floats{}), Splat(255))) - 128;
    }
    QuietAndCount(values, counts.nan);
    PutCodes<Code>(run, i, codes);
  });
  counts.AddTo(tally);
}

template <class Code, bool kBySteps>
[[gnu::flatten]] void DecodeInRange(const Run& given, Tally& /*tally*/) {
  const Run run = given;
  constexpr float kToMiddle = std::is_signed_v<Code> ? 128.5f : 0.5f;
  ForEachBatchWithRange(run, [&](int64_t i, auto range_at) {
    for (int64_t at = i; at < i + kBatch; at += kLanes) {
      const Range range = range_at(at);
      const Floats width = range.max - range.min;
      const Floats middle = ToFloats(Widen<Code>(At<Code>(run.in, at))) + kToMiddle;
      Put<float>(run, at,
                 range.min + (kBySteps ? middle * (width / 255.0f) : middle / 255.0f * width));
    }
  });
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
