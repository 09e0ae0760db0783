// Between codes that have a byte each and codes that share one.

#pragma once

#include <cstdint>

#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

inline void PackNibbles(const Run& run, Packing packing) {
  // The product has both codes in its high byte.
  const uint16_t joiner = packing.high_first ? 0x1001 : 0x0110;
  const auto pairs = [&](int64_t i) {
    return As<Shorts>((Load<Uint16s>(At<uint8_t>(run.in, i)) & 0x0f0f) * joiner >> 8);
  };
  for (int64_t i = 0; i < run.count; i += 2 * kBatch) {
    Put<uint8_t>(run, i / 2, PackLowBytes(pairs(i), pairs(i + kBatch)));
  }
}

inline void UnpackNibbles(const Run& run, Packing packing) {
  for (int64_t i = 0; i < run.count; i += kBatch) {
    const auto x = As<Uint16s>(WidenBytes(At<uint8_t>(run.in, i / 2)));
    auto codes = As<Uint8s>(packing.high_first ? (x >> 4 & 0x000f) | (x << 8 & 0x0f00)
                                               : (x & 0x000f) | (x << 4 & 0x0f00));
    if (packing.sign_extend) codes = (codes ^ 8) - 8;
    Store(At<uint8_t>(run.out, i), codes);
  }
}

// Codes of two bits, which lie low first. A lane holds four.
inline void PackCrumbs(const Run& run) {
  for (int64_t i = 0; i < run.count / 4; i += kBatch) {
    Words quads[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) {
      Words x = Load<Words>(At<uint32_t>(run.in, i + k * kLanes)) & 0x03030303;
      x = (x | x >> 6) & 0x000f000f;
      quads[k] = ((x | x >> 12) & 0xff) - kPackBias<uint8_t>;
    }
    PutCodes<uint8_t>(run, i, quads);
  }
}

inline void UnpackCrumbs(const Run& run, Packing packing) {
  for (int64_t i = 0; i < run.count / 4; i += kLanes) {
    Words x = Widen<uint8_t>(At<uint8_t>(run.in, i));
    x = (x | x << 12) & 0x000f000f;
    auto codes = As<Uint8s>((x | x << 6) & 0x03030303);
    if (packing.sign_extend) codes = (codes ^ 2) - 2;
    Store(At<uint32_t>(run.out, i), codes);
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
  packing.bits == 4 ? PackNibbles(run, packing) : PackCrumbs(run);
}

[[gnu::flatten]] inline void Unpack(const Run& given, Packing packing) {
  const Run run = given;
  if (packing.bits == 1) return UnpackBits(run, packing);
  packing.bits == 4 ? UnpackNibbles(run, packing) : UnpackCrumbs(run, packing);
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
