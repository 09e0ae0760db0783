// The one encoder of every format that searches. A format tells it what to do by a Method.
//
// It takes a span of 256 elements into each lane, and stays in that form until the codes are bytes.

#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "kernels/formats/format.h"
#include "kernels/formats/search/layout.h"
#include "kernels/formats/search/searches.h"
#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA::search {

enum class Search : uint8_t { kSweep, kLevelSweep, kDescent, kLineFit, kAbsoluteLineFit };

// An element's weight in a search, from its value x and its column's importance v.
enum class Weight : uint8_t {
  kSquare,           // x * x
  kMagnitude,        // |x|
  kRaisedMagnitude,  // |x| and the root mean square of its part
  kImportance,       // v
  kBlockImportance,  // v * sqrt(sigma + x * x), with the sigma of its block
  kRowImportance,    // the same with that of its row
};

// How the scales of a block's parts become `d` and their multipliers.
enum class Factoring : uint8_t {
  kNone,     // the block is one part
  kLargest,  // the largest scale gets the highest multiplier
  kLadder,
  kPeak,         // the peak gets the lowest multiplier
  kPeakOrBlank,  // the same, but a negligible peak makes every byte 0
  kPeakForLevels,
  kSweep,
};

// What becomes of a multiplier's bits that its field lacks.
enum class Excess : uint8_t { kClamped, kIntoMinimum, kIntoLaterPart };

struct Method {
  Search search;
  Weight weight;
  Factoring factoring = Factoring::kNone;
  Trials trials{};
  Excess excess = Excess::kClamped;
  // A block's sigma is its sum of squares, times the one and over the other.
  float sigma_factor = 1;
  float sigma_divisor = 1;
};

inline constexpr Trials kWeightedTrials = {-0.9f, 0.05f, 37};

// Swaps the corners of each square of 2 * kWidth rows and lanes, and then those of smaller squares.
template <int kWidth = kLanes / 2, class Vector, int... kLane>
void SwapCorners(Vector (&rows)[kLanes], std::integer_sequence<int, kLane...> lanes) {
  if constexpr (kWidth > 0) {
    for (int i = 0; i < kLanes; ++i) {
      if ((i & kWidth) != 0) continue;
      const Vector a = rows[i];
      const Vector b = rows[i + kWidth];
      rows[i] = __builtin_shufflevector(
          a, b, ((kLane & kWidth) == 0 ? kLane : kLanes + kLane - kWidth)...);
      rows[i + kWidth] = __builtin_shufflevector(
          a, b, ((kLane & kWidth) == 0 ? kLane + kWidth : kLanes + kLane)...);
    }
    SwapCorners<kWidth / 2>(rows, lanes);
  }
}

inline void Transpose(Floats (&rows)[kLanes]) {
  SwapCorners(rows, std::make_integer_sequence<int, kLanes>{});
}

// Loads `count` values from each of `spans` spans into a lane each. The other lanes get zeros.
[[gnu::noinline, gnu::flatten]] inline void Gather(const void* in, int spans, int count,
                                                   Floats* out) {
  for (int first = 0; first < count; first += kLanes) {
    Floats rows[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      rows[lane] = lane < spans ? LoadFloats(in, lane * kSpan + first) : Floats{};
    }
    Transpose(rows);
    for (int i = 0; i < kLanes; ++i) out[first + i] = rows[i];
  }
}

inline Floats Energy(const Floats* x, int length) {
  Floats sum{};
  for (int i = 0; i < length; ++i) sum += x[i] * x[i];
  return sum;
}

// Encodes up to kLanes spans.
class Batch {
 public:
  Batch(const Shape& shape, int block, const Method& method, const Run& run, int64_t first)
      : shape_(shape),
        method_(method),
        run_(run),
        first_(first),
        spans_(static_cast<int>(run.count - first < kLanes * kSpan ? (run.count - first) / kSpan
                                                                   : kLanes)),
        block_(block),
        parts_(kSpan / shape.part) {}

  // Writes each span's numbers, and returns how many spans there are.
  int Encode(uint8_t (&numbers)[kLanes][kNumberBytes], Tally& tally) {
    const bool finite = LoadFiniteValues();
    SearchParts();
    Factor();
    const bool fits = RoundHeaders();
    ChooseCodes();
    if (finite && fits) {
      CountClipped(tally);
    } else {
      TreatSpecialValues(tally);
    }
    Scatter(numbers);
    return spans_;
  }

 private:
  static constexpr int kNumberWords = kNumberBytes / 4;

  void LoadValues() { Gather(At<float>(run_.in, first_), spans_, kSpan, x_); }

  // Puts 0 in place of the others, and returns whether there were none.
  bool LoadFiniteValues() {
    LoadValues();
    Floats sums[kVectors] = {};
    for (int i = 0; i < kSpan; i += kVectors) {
      for (int k = 0; k < kVectors; ++k) sums[k] += x_[i + k];
    }
    for (Floats& sum : sums) sum = Alarm(sum);
    if (!AnyNan(sums)) return true;
    for (Floats& x : x_) x = Select(IsNan(Alarm(x)), Floats{}, x);
    return false;
  }

  // Of the block that starts with element `first`.
  Floats Sigma(int first) const {
    if (method_.weight == Weight::kBlockImportance) {
      return Energy(x_ + first, block_) * method_.sigma_factor / method_.sigma_divisor;
    }
    float sums[kLanes] = {};
    for (int lane = 0; lane < spans_; ++lane) {
      sums[lane] = run_.importance->row_sums[(first_ + lane * kSpan + first) / block_];
    }
    return Load<Floats>(sums) / static_cast<float>(run_.importance->row_length);
  }

  // Of the part that starts with element `first`. Parts are weighed in order.
  void Weigh(int first, Floats* w) {
    const int length = shape_.part;
    const Floats* x = x_ + first;
    if (method_.weight == Weight::kSquare) {
      for (int i = 0; i < length; ++i) w[i] = x[i] * x[i];
      return;
    }
    if (method_.weight == Weight::kMagnitude || method_.weight == Weight::kRaisedMagnitude) {
      const Floats floor =
          method_.weight == Weight::kMagnitude ? Floats{} : Sqrt(Energy(x, length) / 32.0f);
      for (int i = 0; i < length; ++i) w[i] = floor + Abs(x[i]);
      return;
    }
    Gather(run_.importance->weights + first_ + first, spans_, length, w);
    if (method_.weight == Weight::kImportance) return;
    if (first % block_ == 0) sigma_ = Sigma(first);
    Floats sum{};
    for (int i = 0; i < length; ++i) {
      w[i] *= Sqrt(sigma_ + x[i] * x[i]);
      sum += w[i];
    }
    part_weights_[first / length] = sum;
  }

  void SearchParts() {
    const auto highest = static_cast<float>(shape_.highest);
    const int length = shape_.part;
    if (method_.search == Search::kDescent) {
      // Eight parts keep the CPU busy, and stay in its first cache.
      for (int j = 0; j < parts_; j += 8) {
        Descent<8, 16>(x_ + 16 * j, highest + 1, codes_ + 16 * j, fits_ + j);
      }
      return;
    }
    for (int j = 0; j < parts_; j += kFittedTogether) {
      const Floats* x = x_ + j * length;
      Floats* codes = codes_ + j * length;
      Floats w[kFittedTogether * 32];
      for (int i = 0; i < kFittedTogether * length; i += length) Weigh(j * length + i, w + i);
      if (shape_.has_min) {
        auto* search = length == 32 ? LineFits<32> : LineFits<16>;
        if (method_.search == Search::kAbsoluteLineFit) search = LineFits<16, true>;
        search(x, w, highest, method_.trials, codes, fits_ + j);
        continue;
      }
      const auto sweep = length == 32 ? Sweep<32> : Sweep<16>;
      for (int i = 0; i < kFittedTogether * length; i += length) {
        fits_[j + i / length] = method_.search == Search::kLevelSweep
                                    ? LevelSweep<32>(x + i, w + i)
                                    : sweep(x + i, w + i, highest + 1, codes + i);
      }
    }
  }

  // Sets `blocks_` and the multipliers.
  void Factor() {
    if (method_.factoring == Factoring::kNone) {
      for (int j = 0; j < parts_; ++j) blocks_[j] = fits_[j];
      return;
    }
    // The scales, and then the negated minimums.
    Floats scales[2 * kMostParts];
    Floats alarm{};
    for (int j = 0; j < parts_; ++j) {
      scales[j] = fits_[j].scale;
      if (shape_.has_min) scales[parts_ + j] = -fits_[j].min;
      alarm += fits_[j].alarm;
    }
    blocks_[0] = shape_.has_min ? FactorUnsigned(scales) : FactorSigned(scales);
    blocks_[0].alarm += alarm;
  }

  Fit FactorUnsigned(const Floats* scales) {
    const auto n = static_cast<float>(shape_.highest_multiplier);
    Fit both[2] = {};
    if (method_.factoring == Factoring::kLadder) {
      Ladders(scales, part_weights_, parts_, n, multipliers_, both);
    } else {
      for (int first = 0; first <= parts_; first += parts_) {
        const Floats largest = Largest(scales + first, parts_);
        const Floats t = Select(IsPositive(largest), n / largest, Floats{});
        for (int j = first; j < first + parts_; ++j) {
          multipliers_[j] = Modulo256(Round(t * scales[j]));
        }
        both[first / parts_].scale = largest / n;
      }
    }
    FoldExcess();
    return {.scale = both[0].scale, .min = both[1].scale, .alarm = both[0].alarm + both[1].alarm};
  }

  void FoldExcess() {
    const auto mask = static_cast<uint32_t>(shape_.highest_multiplier);
    const auto spill = [&](int from, int to, int down, int up) {
      const Words bits = ToWords(multipliers_[from]);
      multipliers_[from] = ToFloats(bits & mask);
      multipliers_[to] = ToFloats((ToWords(multipliers_[to]) | bits >> down << up) & mask);
    };
    for (int j = 0; j < 2 * parts_; ++j) {
      if (method_.excess == Excess::kClamped) {
        multipliers_[j] = Min(multipliers_[j], Splat(static_cast<float>(mask)));
      }
      if (method_.excess == Excess::kIntoMinimum && j < parts_) spill(j, parts_ + j, 4, 0);
      if (method_.excess == Excess::kIntoLaterPart && j % 8 < 4) spill(j, j + 4, 6, 4);
    }
  }

  Fit FactorSigned(const Floats* scales) {
    const auto lowest = static_cast<float>(shape_.lowest_multiplier);
    const CodeRange range(lowest, -lowest - 1);
    if (method_.factoring == Factoring::kSweep) {
      const Fit fit = Sweep<kMostParts, true>(scales, part_weights_, -lowest, multipliers_);
      for (int j = 0; j < parts_; ++j) multipliers_[j] = range.Nearest(multipliers_[j]);
      return fit;
    }
    const Floats peak = Peak(scales, parts_);
    if (method_.factoring == Factoring::kPeakForLevels) {
      const Floats d = peak / lowest;
      for (int j = 0; j < parts_; ++j)
        multipliers_[j] = range.Nearest(InverseOrZero(d) * scales[j]);
      return {.scale = d};
    }
    const bool blanks = method_.factoring == Factoring::kPeakOrBlank;
    const Mask empty = blanks ? IsNegligible(peak) : IsZero(peak);
    const Floats t = lowest / peak;
    for (int j = 0; j < parts_; ++j) {
      multipliers_[j] = Select(empty, Splat(blanks ? 0 : lowest), range.Nearest(t * scales[j]));
    }
    if (blanks && Any(empty, empty)) {
      for (Floats& code : codes_) code = Select(empty, Splat(-kInfinity), code);
    }
    return {.scale = Select(empty, Floats{}, 1.0f / t)};
  }

  // Rounds `d` and `dmin` to float16. Returns whether no block overflowed.
  bool RoundHeaders() {
    // The NaN that ggml writes on x86. CPUs differ in the sign of the one that they make.
    const auto nan = As<Floats>(SplatWord(0xffc00000));
    Floats alarm{};
    for (int block = 0; block < kSpan / block_; ++block) {
      Fit& fit = blocks_[block];
      uint16_t halves[2 * kLanes];
      Store(halves, PackHalves(Select(IsNan(fit.scale), nan, fit.scale),
                               Select(IsNan(fit.min), nan, fit.min)));
      headers_[block] = Widen<uint16_t>(halves) | Widen<uint16_t>(halves + kLanes) << 16;
      const Floats d = LoadHalves(halves);
      if (!shape_.levels) fit.scale = d;
      fit.min = LoadHalves(halves + kLanes);
      fit.alarm += Alarm(d) + Alarm(fit.min);
      alarm += fit.alarm;
    }
    return !Any(IsNan(alarm), IsNan(alarm));
  }

  Floats Step(int part) const {
    return block_ == kSpan ? blocks_[0].scale * multipliers_[part] : blocks_[part].scale;
  }

  Floats Clamp(Floats code) const {
    return Min(Max(code, Splat(static_cast<float>(shape_.lowest))),
               Splat(static_cast<float>(shape_.highest)));
  }

  // Leaves the code of a clipped value outside the range.
  void ChooseCodes() {
    const int length = shape_.part;
    for (int j = 0; j < parts_; ++j) {
      const Floats* x = x_ + j * length;
      Floats* codes = codes_ + j * length;
      const Floats step = Step(j);
      if (shape_.levels) {
        const Floats inverse = InverseOrZero(step);
        for (int i = 0; i < length; ++i) {
          const Floats v = inverse * x[i];
          const Floats code = Select(Less(Splat(125), v), Splat(16), ToFloats(NearestLevel(v)));
          codes[i] = Select(Less(v, Splat(-138.5f)), Splat(-1), code);
        }
      } else if (block_ == kSpan) {
        const Floats shift = shape_.has_min ? blocks_[0].min * multipliers_[parts_ + j] : Floats{};
        const auto code = [&](int i) { return Round((x[i] + shift) / step); };
        if (Any(IsZero(step), IsZero(step))) [[unlikely]] {
          for (int i = 0; i < length; ++i)
            codes[i] = Select(IsZero(step), Clamp(codes[i]), code(i));
        } else {
          for (int i = 0; i < length; ++i) codes[i] = code(i);
        }
      }
    }
  }

  void CountClipped(Tally& tally) const {
    Counts counts;
    for (const Floats& code : codes_) {
      counts.low = CountIf(Less(code, Splat(static_cast<float>(shape_.lowest))), counts.low);
      counts.high = CountIf(Less(Splat(static_cast<float>(shape_.highest)), code), counts.high);
    }
    counts.AddTo(tally);
  }

  // Saturates infinities, and counts where there are those, NaN or blocks that overflowed.
  void TreatSpecialValues(Tally& tally) {
    LoadValues();
    Counts counts;
    Words overflow{};
    for (int i = 0; i < kSpan; ++i) {
      const Floats x = x_[i];
      const Floats end = Select(Less(Step(i / shape_.part), Floats{}), -x, x);
      codes_[i] = Select(Equal(Abs(x), Splat(kInfinity)), end, codes_[i]);
      const Mask lost = IsNan(blocks_[i / block_].alarm);
      // Its sign is the side on which the value was clipped.
      Floats side =
          Select(lost, Select(Less(x, Floats{}), x, Splat(1)), codes_[i] - Clamp(codes_[i]));
      side = Select(IsNan(x), Floats{}, side);
      counts.low = CountIf(Less(side, Floats{}), counts.low);
      counts.high = CountIf(IsPositive(side), counts.high);
      counts.nan = CountIf(IsNan(x), counts.nan);
      overflow = CountIf(Less(Abs(x), Select(lost, Splat(kInfinity), Floats{})), overflow);
    }
    counts.AddTo(tally);
    tally.overflow += Sum(overflow);
  }

  void Scatter(uint8_t (&numbers)[kLanes][kNumberBytes]) const {
    const auto join = [](const Floats* four, auto byte_of) {
      return byte_of(four[0]) | byte_of(four[1]) << 8 | byte_of(four[2]) << 16 |
             byte_of(four[3]) << 24;
    };
    const auto code = [&](Floats q) {
      return ToWords(Clamp(q) - static_cast<float>(shape_.lowest));
    };
    const auto multiplier = [&](Floats a) {
      return (ToWords(a) + static_cast<uint32_t>(shape_.multiplier_bias)) & 255;
    };
    Words words[kNumberWords];
    for (int i = 0; i < kSpan; i += 4) words[i / 4] = join(codes_ + i, code);
    for (int j = 0; j < kMostParts; j += 4) {
      words[(kScaleMultipliers + j) / 4] = join(multipliers_ + j, multiplier);
      words[(kMinMultipliers + j) / 4] = join(multipliers_ + parts_ + j, multiplier);
    }
    for (int block = 0; block < kMostBlocks; ++block) words[kHeaders / 4 + block] = headers_[block];

    for (int first = 0; first < kNumberWords; first += kLanes) {
      Floats rows[kLanes];
      for (int i = 0; i < kLanes; ++i) rows[i] = As<Floats>(words[first + i]);
      Transpose(rows);
      for (int lane = 0; lane < kLanes; ++lane) Store(numbers[lane] + 4 * first, rows[lane]);
    }
  }

  const Shape shape_;
  const Method method_;
  const Run& run_;
  const int64_t first_;
  const int spans_;
  const int block_;
  const int parts_;

  Floats x_[kSpan];
  Floats codes_[kSpan];
  Floats sigma_{};
  Floats part_weights_[kMostParts];
  Fit fits_[kMostParts];
  // Each block's `d` as its scale, and its `dmin` or `min`.
  Fit blocks_[kMostBlocks];
  // Those of the scales, and then those of the minimums.
  Floats multipliers_[2 * kMostParts] = {};
  Words headers_[kMostBlocks] = {};
};

[[gnu::noinline, gnu::flatten]] inline int EncodeBatch(const Shape& shape, int block,
                                                       const Method& method, const Run& run,
                                                       int64_t first,
                                                       uint8_t (&numbers)[kLanes][kNumberBytes],
                                                       Tally& tally) {
  return Batch(shape, block, method, run, first).Encode(numbers, tally);
}

template <class Type, const Method& kMethod>
void Encode(const Run& run, Tally& tally) {
  using Blocks = typename Type::Blocks;
  for (int64_t first = 0; first < run.count; first += kLanes * kSpan) {
    alignas(sizeof(Words)) uint8_t numbers[kLanes][kNumberBytes];
    const int spans =
        EncodeBatch(Type::kShape, Blocks::kBlock, kMethod, run, first, numbers, tally);
    for (int span = 0; span < spans; ++span) {
      Blocks::Pack(numbers[span],
                   At<uint8_t>(run.out, (first / kSpan + span) * Blocks::kSpanBytes));
    }
  }
}

// Roughly how many times as long as int8 a method takes.
constexpr int64_t Cost(const Method& method) {
  const int passes = method.trials.count == 0 ? 12 : method.trials.count;
  return passes * (kLanes == 1 ? 16 : 1);
}

// `Type` has a Layout `Blocks`, a Shape `kShape`, and the Methods `kPlain` and `kWeighted`.
template <class Type>
constexpr Format Searched(std::string_view name) {
  return {.name = name,
          .unit_elements = Type::Blocks::kBlock,
          .unit_bytes = Type::Blocks::kBytes,
          .block = Type::Blocks::kBlock,
          .decoder = Only<Decode<Type>>,
          .encoder = Only<Encode<Type, Type::kPlain>>,
          .cost = Cost(Type::kPlain),
          .weighting = {.encode = Encode<Type, Type::kWeighted>, .cost = Cost(Type::kWeighted)}};
}

// Weighting::add_to_row_sum, for Weight::kRowImportance.
inline float AddSquares(const void* values, int64_t count, float sum) {
  for (int64_t i = 0; i < count; ++i) {
    const auto x = Load<float>(At<float>(values, i));
    sum += __builtin_fabsf(x) < kInfinity ? x * x : 0;
  }
  return sum;
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA::search
