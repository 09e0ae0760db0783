// ggml's K-quants: blocks of 256, in parts whose scales are multiples of the block's.

#pragma once

#include "kernels/formats/search/encoder.h"
#include "kernels/formats/search/layout.h"

namespace quantwire::kernels::QUANTWIRE_ISA::search {

struct Q2K {
  using Blocks =
      Layout<256, 84, Field{.from = kScaleMultipliers, .count = 32, .at = 0, .bits = 4, .run = 16},
             Field{.from = kCodes, .count = 256, .at = 16, .bits = 2, .run = 32},
             Field{.from = kHeaders, .count = 4, .at = 80, .run = 4}>;
  static constexpr Shape kShape = {
      .part = 16, .lowest = 0, .highest = 3, .has_min = true, .highest_multiplier = 15};
  static constexpr Method kPlain = {.search = Search::kAbsoluteLineFit,
                                    .weight = Weight::kMagnitude,
                                    .factoring = Factoring::kLargest,
                                    .trials = {-0.5f, 0.1f, 16},
                                    .excess = Excess::kIntoMinimum};
  static constexpr Method kWeighted = {.search = Search::kLineFit,
                                       .weight = Weight::kBlockImportance,
                                       .factoring = Factoring::kLadder,
                                       .trials = kWeightedTrials,
                                       .excess = Excess::kIntoMinimum,
                                       .sigma_divisor = 256};
};

struct Q3K {
  using Blocks = Layout<
      256, 110, Field{.from = kCodes, .count = 256, .at = 0, .bits = 1, .run = 32, .shift = 2},
      Field{.from = kCodes, .count = 256, .at = 32, .bits = 2, .run = 32},
      Field{.from = kScaleMultipliers, .count = 16, .at = 96, .bits = 4, .run = 8},
      Field{.from = kScaleMultipliers, .count = 16, .at = 104, .bits = 2, .run = 4, .shift = 4},
      Field{.from = kHeaders, .count = 2, .at = 108}>;
  static constexpr Shape kShape = {
      .part = 16, .lowest = -4, .highest = 3, .lowest_multiplier = -32, .multiplier_bias = 32};
  static constexpr Method kPlain = {
      .search = Search::kDescent, .weight = Weight::kSquare, .factoring = Factoring::kPeak};
  static constexpr Method kWeighted = {.search = Search::kSweep,
                                       .weight = Weight::kBlockImportance,
                                       .factoring = Factoring::kSweep,
                                       .sigma_factor = 2,
                                       .sigma_divisor = 256};
};

// `d`, `dmin`, and 16 multipliers of six bits in 12 bytes, before the fields of the codes.
template <int kBytes, Field... kCodeFields>
using SixBitLayout =
    Layout<256, kBytes, Field{.from = kHeaders, .count = 4, .at = 0, .run = 4},
           Field{.from = kScaleMultipliers, .count = 4, .at = 4, .bits = 6, .run = 4},
           Field{.from = kMinMultipliers, .count = 4, .at = 8, .bits = 6, .run = 4},
           Field{kScaleMultipliers + 4, 4, /*at=*/4, /*bits=*/2, 4, /*shift=*/4, /*position=*/6},
           Field{kMinMultipliers + 4, 4, /*at=*/8, /*bits=*/2, 4, /*shift=*/4, /*position=*/6},
           Field{kScaleMultipliers + 4, 4, /*at=*/12, /*bits=*/4, 4, /*shift=*/0, /*position=*/0},
           Field{kMinMultipliers + 4, 4, /*at=*/12, /*bits=*/4, 4, /*shift=*/0, /*position=*/4},
           kCodeFields...>;

struct Q4K {
  using Blocks =
      SixBitLayout<144, Field{.from = kCodes, .count = 256, .at = 16, .bits = 4, .run = 32}>;
  static constexpr Shape kShape = {
      .part = 32, .lowest = 0, .highest = 15, .has_min = true, .highest_multiplier = 63};
  static constexpr Method kPlain = {.search = Search::kLineFit,
                                    .weight = Weight::kRaisedMagnitude,
                                    .factoring = Factoring::kLargest,
                                    .trials = {-1, 0.1f, 21}};
  static constexpr Method kWeighted = {.search = Search::kLineFit,
                                       .weight = Weight::kBlockImportance,
                                       .factoring = Factoring::kLadder,
                                       .trials = kWeightedTrials,
                                       .excess = Excess::kIntoLaterPart,
                                       .sigma_factor = 2,
                                       .sigma_divisor = 256};
};

struct Q5K {
  using Blocks =
      SixBitLayout<176,
                   Field{.from = kCodes, .count = 256, .at = 16, .bits = 1, .run = 32, .shift = 4},
                   Field{.from = kCodes, .count = 256, .at = 48, .bits = 4, .run = 32}>;
  static constexpr Shape kShape = {
      .part = 32, .lowest = 0, .highest = 31, .has_min = true, .highest_multiplier = 63};
  static constexpr Method kPlain = {.search = Search::kLineFit,
                                    .weight = Weight::kRaisedMagnitude,
                                    .factoring = Factoring::kLargest,
                                    .trials = {-0.5f, 0.1f, 16}};
  static constexpr Method kWeighted = {.search = Search::kLineFit,
                                       .weight = Weight::kBlockImportance,
                                       .factoring = Factoring::kLadder,
                                       .trials = kWeightedTrials,
                                       .sigma_factor = 2,
                                       .sigma_divisor = 256};
};

struct Q6K {
  using Blocks =
      Layout<256, 210, Field{.from = kCodes, .count = 256, .at = 0, .bits = 4, .run = 64},
             Field{.from = kCodes, .count = 256, .at = 128, .bits = 2, .run = 32, .shift = 4},
             Field{.from = kScaleMultipliers, .count = 16, .at = 192, .run = 16},
             Field{.from = kHeaders, .count = 2, .at = 208}>;
  static constexpr Shape kShape = {
      .part = 16, .lowest = -32, .highest = 31, .lowest_multiplier = -128};
  static constexpr Method kPlain = {
      .search = Search::kSweep, .weight = Weight::kSquare, .factoring = Factoring::kPeakOrBlank};
  static constexpr Method kWeighted = {.search = Search::kSweep,
                                       .weight = Weight::kImportance,
                                       .factoring = Factoring::kPeakOrBlank};
};

}  // namespace quantwire::kernels::QUANTWIRE_ISA::search
