// What every loop is written with, on top of the vector layer that was included before it.
//
// Loops are compiled once per instruction set, each time in a namespace of its own. They call
// nothing from the standard library, for the reason that loops.h gives.

#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/isa/loops.h"

#ifndef QUANTWIRE_ISA
#include "kernels/isa/scalar.h"
#endif

namespace quantwire::kernels::QUANTWIRE_ISA {

// Loops take four vectors at a time, which narrow to one vector of bytes.
inline constexpr int kVectors = 4;
inline constexpr int64_t kBatch = int64_t{kVectors} * kLanes;
inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr float kInfinity = __builtin_inff();

using Int8s = int8_t __attribute__((vector_size(sizeof(Words))));
using Int32s = int32_t __attribute__((vector_size(sizeof(Words))));
using Uint16s = uint16_t __attribute__((vector_size(sizeof(Words))));
using Uint8s = uint8_t __attribute__((vector_size(sizeof(Words))));

template <class To, class From>
To As(From x) {
  return __builtin_bit_cast(To, x);
}

// The address of element `index` of an array of `Element` that need not be aligned.
template <class Element>
const uint8_t* At(const void* array, int64_t index) {
  return static_cast<const uint8_t*>(array) + index * int64_t{sizeof(Element)};
}

template <class Element>
uint8_t* At(void* array, int64_t index) {
  return static_cast<uint8_t*>(array) + index * int64_t{sizeof(Element)};
}

template <class Value>
Value Load(const void* from) {
  Value x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

template <class Value>
void Store(void* to, Value x) {
  __builtin_memcpy(to, &x, sizeof x);
}

inline Floats LoadFloats(const void* array, int64_t index) {
  return Load<Floats>(At<float>(array, index));
}

inline Words SplatWord(uint32_t x) { return x + Words{}; }
inline Floats Splat(float x) { return As<Floats>(SplatWord(As<uint32_t>(x))); }

inline Mask IsNan(Floats x) { return EitherNan(x, x); }
inline Words Sign(Floats x) { return As<Words>(x) & kSignBit; }
inline Floats Abs(Floats x) { return As<Floats>(As<Words>(x) & ~kSignBit); }
inline Floats WithSign(float magnitude, Floats x) {
  return As<Floats>(Sign(x) | As<uint32_t>(magnitude));
}
inline Words SelectWords(Mask mask, Words yes, Words no) {
  return As<Words>(Select(mask, As<Floats>(yes), As<Floats>(no)));
}

// Whether a comparison of bytes held in any lane.
inline bool AnyByte(Int8s held) {
  const Mask any = Less(Floats{}, ToFloats(As<Words>(held) & 0x01010101));
  return Any(any, any);
}

// a * b + c, where it does not matter whether the product is rounded.
inline Floats MultiplyAdd(Floats a, Floats b, Floats c) {
  if constexpr (kFastFma) return Fma(a, b, c);
  return a * b + c;
}

// Turns infinities into NaN, which Min and Max pass over.
inline Floats FiniteOrNan(Floats x) {
  if constexpr (kFastFma) return Fma(x, Floats{}, x);
  return x * 0.0f + x;
}

inline bool AreFinite(Floats x) {
  const Mask other = IsNan(FiniteOrNan(x));
  return !Any(other, other);
}

// Truncating the result rounds `x` with ties away from zero. Adding a whole half would carry
// 0.49999997 up to 1.
inline Floats NudgeAway(Floats x) { return x + WithSign(0x1.fffffep-2f, x); }

inline int64_t Sum(Words x) {
  uint32_t lanes[kLanes];
  Store(lanes, x);
  uint32_t sum = 0;
  for (const uint32_t lane : lanes) sum += lane;
  return sum;
}

template <class Value>
constexpr Table16 Tabulate16(Value value) {
  Table16 table{};
  for (int i = 0; i < 16; ++i) {
    table.values[i] = value(i);
    const auto bits = __builtin_bit_cast(uint32_t, table.values[i]);
    for (int byte = 0; byte < 4; ++byte) table.bytes[byte][i] = bits >> 8 * byte & 0xff;
  }
  return table;
}

inline Words ToBytes(const Words (&x)[kVectors]) {
  return ToBytes(ToShorts(x[0], x[1]), ToShorts(x[2], x[3]));
}
inline Words PackBytes(const Words (&x)[kVectors]) { return InByteOrder(ToBytes(x)); }

// Of integer lanes.
template <class Vector>
Vector Least(Vector a, Vector b) {
  return a < b ? a : b;
}
template <class Vector>
Vector Greatest(Vector a, Vector b) {
  return a > b ? a : b;
}

inline bool AnyNan(const Floats (&x)[kVectors]) {
  return Any(EitherNan(x[0], x[1]), EitherNan(x[2], x[3]));
}

// Whether `kHolds` for each value. Without an early exit, the loop vectorizes.
template <bool (*kHolds)(float)>
bool AllOf(const float* values, int64_t count) {
  uint32_t faults = 0;
  for (int64_t i = 0; i < count; ++i) faults |= kHolds(values[i]) ? 0 : 1;
  return faults == 0;
}

// A Tally by lane.
struct Counts {
  Words low{};
  Words high{};
  Words nan{};
  Words overflow{};

  void AddTo(Tally& tally) const {
    tally.low += Sum(low);
    tally.high += Sum(high);
    tally.nan += Sum(nan);
    tally.overflow += Sum(overflow);
  }
};

// Counts of clipped values by byte lane, for one part of a run.
struct ByteCounts {
  Uint8s low{};
  Uint8s high{};

  void AddTo(Tally& tally) const {
    const auto by_word = [](Uint8s counts) {
      const Words pairs = (As<Words>(counts) & 0x00ff00ff) + (As<Words>(counts) >> 8 & 0x00ff00ff);
      return (pairs & 0xffff) + (pairs >> 16);
    };
    const int64_t both = Sum(by_word(low) | by_word(high) << 16);
    tally.low += both & 0xffff;
    tally.high += both >> 16;
  }
};

// Calls body(part) for parts of a run that are short enough for ByteCounts.
template <class In, class Out, class Body>
void ForEachPart(const Run& run, Body body) {
  constexpr int64_t kPart = 192 * kBatch;
  Run part = run;
  for (int64_t i = 0; i < run.count; i += kPart) {
    part.in = At<In>(run.in, i);
    part.out = At<Out>(run.out, i);
    part.count = run.count - i < kPart ? run.count - i : kPart;
    part.prefetch.next =
        As<const void*>(As<uintptr_t>(run.prefetch.next) + i / 16 * run.prefetch.step);
    if (run.parameters.varying) {
      const int64_t at = i >> run.parameters.shift;
      part.parameters.factor = run.parameters.factor + at;
      part.parameters.zero_point =
          run.parameters.zero_point + (at & run.parameters.zero_point_mask);
    }
    body(part);
  }
}

// The address may lie past any buffer, where a pointer may not go but a prefetch does no harm.
inline void Fetch(const void* base, int64_t distance) {
  __builtin_prefetch(As<const void*>(As<uintptr_t>(base) + distance));
}

// Writes one vector of a run's output, from its element `index` of type `Element` on.
template <class Element, class Vector>
void Put(const Run& run, int64_t index, Vector x) {
  if (run.stream) {
    Stream(At<Element>(run.out, index), As<Words>(x));
  } else {
    if constexpr (kLanes > 1) Fetch(At<Element>(run.out, index), kPrefetchDistance);
    Store(At<Element>(run.out, index), x);
  }
}

// The packs take signed lanes, so a code of type `Code` goes to them less this.
template <class Code>
inline constexpr uint32_t kPackBias = std::is_signed_v<Code> ? 0 : 1U << (8 * sizeof(Code) - 1);

// Writes a batch of codes, each given less kPackBias.
template <class Code>
void PutCodes(const Run& run, int64_t index, const Words (&x)[kVectors]) {
  if constexpr (sizeof(Code) == 1) {
    Put<Code>(run, index, PackBytes(x) ^ (kPackBias<Code> * 0x01010101));
  } else {
    Put<Code>(run, index, PackShorts(x[0], x[1]) ^ (kPackBias<Code> * 0x00010001));
    Put<Code>(run, index + kBatch / 2, PackShorts(x[2], x[3]) ^ (kPackBias<Code> * 0x00010001));
  }
}

// Fetches ahead of a run, in step with its elements.
class Fetcher {
 public:
  explicit Fetcher(const Prefetch& prefetch) : base_(prefetch.next), step_(prefetch.step) {}

  // Moves on by `kCount` elements, fetching once for every `kEvery`.
  template <int64_t kCount, int64_t kEvery = 16>
  void Pass() {
    if constexpr (kCount >= 16) {
      for (int64_t i = 0; i < kCount; i += kEvery) Fetch(base_, i / 16 * step_);
      base_ = As<const void*>(As<uintptr_t>(base_) + kCount / 16 * step_);
    }
  }

 private:
  const void* base_;
  int64_t step_;
};

// Calls body(index) for each batch of a run. A loop that reads narrow elements need only fetch once
// for more of them.
template <int64_t kFetchEvery = 16, class Body>
void ForEachBatch(const Run& run, Body body) {
  Fetcher fetcher(run.prefetch);
  for (int64_t i = 0; i < run.count; i += kBatch) {
    fetcher.Pass<kBatch, kFetchEvery>();
    body(i);
  }
}

// Counts a batch's NaN, and makes them quiet with only the `kept` bits of their payloads.
inline void QuietAndCount(Floats (&x)[kVectors], Words& nans, uint32_t kept = 0xffffffff) {
  if (!AnyNan(x)) [[likely]]
    return;
  for (Floats& vector : x) {
    nans = CountIf(IsNan(vector), nans);
    vector = Select(IsNan(vector), As<Floats>((As<Words>(vector) | 0x00400000) & kept), vector);
  }
}

// Writes a batch of value(index), which come from a type that can hold NaN.
template <class Value>
void PutValues(const Run& run, int64_t index, Words& nans, Value value) {
  Floats x[kVectors];
  for (int64_t k = 0; k < kVectors; ++k) x[k] = value(index + k * kLanes);
  QuietAndCount(x, nans);
  for (int64_t k = 0; k < kVectors; ++k) Put<float>(run, index + k * kLanes, x[k]);
}

// Calls body(index, rule_at) for each batch, where rule_at(index) is the rule of the vector at that
// index. make(factor, zero_point, constant) builds one: once, if the run's parameters are constant.
template <int64_t kFetchEvery = 16, class Make, class Body>
void ForEachBatchWithRule(const Run& run, Make make, Body body) {
  const RunParameters& given = run.parameters;
  if (given.shift != 0) {
    ForEachBatch<kFetchEvery>(run, [&](int64_t i) {
      body(i, [&](int64_t index) {
        const int64_t at = (i + ((index - i) & -kMinGranule)) >> given.shift;
        return make(Splat(given.factor[at]),
                    SplatWord(given.zero_point[at & given.zero_point_mask]), std::false_type{});
      });
    });
  } else if (given.varying) {
    const auto rule_at = [&](int64_t i) {
      return make(LoadFloats(given.factor, i),
                  Load<Words>(given.zero_point + (i & given.zero_point_mask)), std::false_type{});
    };
    ForEachBatch<kFetchEvery>(run, [&](int64_t i) { body(i, rule_at); });
  } else {
    const auto rule = make(Splat(*given.factor), SplatWord(*given.zero_point), std::true_type{});
    ForEachBatch<kFetchEvery>(run, [&](int64_t i) { body(i, [&](int64_t) { return rule; }); });
  }
}

// Divides by a scale. Quick(x) is either NaN, which asks for Exact(x), or the same as that, but for
// the sign of zero and the last digits of quotients below 2^-40.
//
// With a constant scale, half the vectors of a batch go by way of Markstein's correction of
// x * (1 / s) by its exact remainder, which runs while the divider is busy with the others.
template <bool kConstant>
class Divisor {
 public:
  explicit Divisor(Floats scale) : scale_(scale) {
    if constexpr (kCorrects) {
      // Outside this range the remainder could underflow.
      const Floats tame = Min(Max(Abs(scale), Splat(0x1p-60f)), Splat(0x1p60f));
      reciprocal_ = Select(Equal(tame, Abs(scale)), 1.0f / scale, Splat(__builtin_nanf("")));
    }
  }

  Floats scale() const { return scale_; }

  Floats Exact(Floats x) const { return x / scale_; }

  // Words with the sign of Exact(x), given Quick(x).
  Words SignOf(Floats x, Floats quick) const {
    return kCorrects ? As<Words>(x) ^ As<Words>(scale_) : As<Words>(quick);
  }

  // `k` is the vector's place in its batch.
  Floats Quick(Floats x, int64_t k) const {
    if (!kCorrects || k % 2 == 0) return Exact(x);
    const Floats estimate = x * reciprocal_;
    return Fma(Fma(-estimate, scale_, x), reciprocal_, estimate);
  }

 private:
  static constexpr bool kCorrects = kConstant && kFastFma;

  Floats scale_;
  Floats reciprocal_{};
};

// The same by a reciprocal.
class Multiplier {
 public:
  explicit Multiplier(Floats reciprocal) : reciprocal_(reciprocal) {}

  Floats Exact(Floats x) const { return x * reciprocal_; }
  Floats Quick(Floats x, int64_t /*k*/) const { return Exact(x); }
  static Words SignOf(Floats /*x*/, Floats quick) { return As<Words>(quick); }

 private:
  Floats reciprocal_;
};

}  // namespace quantwire::kernels::QUANTWIRE_ISA
