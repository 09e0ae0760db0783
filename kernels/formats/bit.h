// A bit for each value, which says whether it is above zero.

#pragma once

#include <cstdint>

#include "kernels/formats/format.h"
#include "kernels/formats/rounding.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

[[gnu::flatten]] inline void EncodeSigns(const Run& given, Tally& tally) {
  const Run run = given;
  Words nans{};
  ForEachBatch(run, [&](int64_t i) {
    Words codes[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      const Floats x = LoadFloats(run.in, i + k * kLanes);
      nans = CountIf(IsNan(x), nans);
      codes[k] = CountIf(Less(Floats{}, x), Words{});
    }
    PutCodes<int8_t>(run, i, codes);
  });
  tally.nan += Sum(nans);
}

[[gnu::flatten]] inline void DecodeSigns(const Run& given, Tally& /*tally*/) {
  const Run run = given;
  DecodeScaled<uint8_t>(run, [&](int64_t i, Floats, Words) {
    return ToFloats(2 * Widen<uint8_t>(At<uint8_t>(run.in, i)) - 1);
  });
}

constexpr Format Signs(std::string_view name) {
  return {.name = name,
          .unit_elements = 8,
          .bit_order = BitOrder::kByProfile,
          .padded_rows = true,
          .decoder = Only<DecodeSigns>,
          .encoder = Only<EncodeSigns>};
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
