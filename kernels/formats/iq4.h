// ggml's IQ4 types, whose codes stand for 16 uneven levels.

#pragma once

#include "kernels/formats/search/encoder.h"
#include "kernels/formats/search/layout.h"

namespace quantwire::kernels::QUANTWIRE_ISA::search {

struct Iq4Nl {
  using Blocks = Layout<32, 18, Field{.from = kHeaders, .count = 2, .at = 0},
                        Field{.from = kCodes, .count = 32, .at = 2, .bits = 4, .run = 16}>;
  static constexpr Shape kShape = {.part = 32, .lowest = 0, .highest = 15, .levels = true};
  static constexpr Method kPlain = {.search = Search::kLevelSweep, .weight = Weight::kSquare};
  static constexpr Method kWeighted = {
      .search = Search::kLevelSweep, .weight = Weight::kBlockImportance, .sigma_divisor = 16};
};

struct Iq4Xs {
  using Blocks =
      Layout<256, 136, Field{.from = kHeaders, .count = 2, .at = 0},
             Field{.from = kScaleMultipliers, .count = 8, .at = 2, .bits = 2, .shift = 4},
             Field{.from = kScaleMultipliers, .count = 8, .at = 4, .bits = 4},
             Field{.from = kCodes, .count = 256, .at = 8, .bits = 4, .run = 16}>;
  static constexpr Shape kShape = {.part = 32,
                                   .lowest = 0,
                                   .highest = 15,
                                   .levels = true,
                                   .lowest_multiplier = -32,
                                   .multiplier_bias = 32};
  static constexpr Method kPlain = {.search = Search::kLevelSweep,
                                    .weight = Weight::kSquare,
                                    .factoring = Factoring::kPeakForLevels};
  static constexpr Method kWeighted = {.search = Search::kLevelSweep,
                                       .weight = Weight::kBlockImportance,
                                       .factoring = Factoring::kPeakForLevels,
                                       .sigma_divisor = 128};
};

}  // namespace quantwire::kernels::QUANTWIRE_ISA::search
