// Between codes that have a byte each and codes that share one. A lane holds four of either.

#pragma once

#include <cstdint>

#include "kernels/loops/loops.h"
#include "kernels/loops/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

inline Words SwapNibbles(Words x) { return (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f); }

// Bit masks of a lane's four codes: apart, in two pairs, and together.
template <int kBits>
struct CodeMasks {
  static constexpr uint32_t kApart = ((1U << kBits) - 1) * 0x01010101;
  static constexpr uint32_t kPairs = ((1U << 2 * kBits) - 1) * 0x00010001;
  static constexpr uint32_t kTogether = (1U << 4 * kBits) - 1;
};

template <int kBits, class Quad>
void PackAs(const Run& run, Packing packing) {
  using Masks = CodeMasks<kBits>;
  for (int64_t i = 0; i < run.count / 4; i += kBatch) {
    Words quads[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      Words x = Load<Words>(At<uint32_t>(run.in, i + k * kLanes)) & Masks::kApart;
      x = (x | x >> (8 - kBits)) & Masks::kPairs;
      x = (x | x >> (16 - 2 * kBits)) & Masks::kTogether;
      quads[k] = (packing.high_first ? SwapNibbles(x) : x) - kPackBias<Quad>;
    }
    PutCodes<Quad>(run, i, quads);
  }
}

template <int kBits, class Quad>
void UnpackAs(const Run& run, Packing packing) {
  using Masks = CodeMasks<kBits>;
  constexpr uint32_t kSigns = 0x01010101U << (kBits - 1);
  for (int64_t i = 0; i < run.count / 4; i += kLanes) {
    Words x = Widen<Quad>(At<Quad>(run.in, i));
    if (packing.high_first) x = SwapNibbles(x);
    x = (x | x << (16 - 2 * kBits)) & Masks::kPairs;
    x = (x | x << (8 - kBits)) & Masks::kApart;
    if (packing.sign_extend) x = ((x ^ kSigns) + (0x80808080 - kSigns)) ^ 0x80808080;
    Store(At<uint32_t>(run.out, i), x);
  }
}

[[gnu::flatten]] inline void Pack(const Run& given, Packing packing) {
  const Run run = given;
  packing.bits == 4 ? PackAs<4, uint16_t>(run, packing) : PackAs<2, uint8_t>(run, packing);
}

[[gnu::flatten]] inline void Unpack(const Run& given, Packing packing) {
  const Run run = given;
  packing.bits == 4 ? UnpackAs<4, uint16_t>(run, packing) : UnpackAs<2, uint8_t>(run, packing);
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
