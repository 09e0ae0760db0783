// Between codes that have a byte each and codes that share one. A lane holds four of either.

#pragma once

#include <cstdint>

#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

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

inline constexpr uint64_t kByteOnes = 0x0101010101010101;

// Between eight bytes that are 0 or 1 and the bits of one.
inline uint8_t GatherBits(uint64_t bytes, bool high_first) {
  // The product gathers one bit of each byte in its top byte.
  return bytes * (high_first ? 0x8040201008040201 : 0x0102040810204080) >> 56;
}
inline uint64_t ScatterBits(uint8_t bits, bool high_first) {
  // Each byte keeps one bit, and the sum carries it up to the top.
  const uint64_t kept = bits * kByteOnes & (high_first ? 0x0102040810204080 : 0x8040201008040201);
  return (kept + 0x7f * kByteOnes) >> 7 & kByteOnes;
}

inline void PackBits(const Run& run, Packing packing) {
  for (int64_t i = 0; i < run.count / 8; ++i) {
    *At<uint8_t>(run.out, i) =
        GatherBits(Load<uint64_t>(At<uint64_t>(run.in, i)), packing.high_first);
  }
}

inline void UnpackBits(const Run& run, Packing packing) {
  for (int64_t i = 0; i < run.count / 8; ++i) {
    Store(At<uint64_t>(run.out, i), ScatterBits(*At<uint8_t>(run.in, i), packing.high_first));
  }
}

[[gnu::flatten]] inline void Pack(const Run& given, Packing packing) {
  const Run run = given;
  if (packing.bits == 1) return PackBits(run, packing);
  packing.bits == 4 ? PackAs<4, uint16_t>(run, packing) : PackAs<2, uint8_t>(run, packing);
}

[[gnu::flatten]] inline void Unpack(const Run& given, Packing packing) {
  const Run run = given;
  if (packing.bits == 1) return UnpackBits(run, packing);
  packing.bits == 4 ? UnpackAs<4, uint16_t>(run, packing) : UnpackAs<2, uint8_t>(run, packing);
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
