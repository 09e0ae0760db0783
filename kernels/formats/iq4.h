// ggml's 4-bit blocks whose codes stand for unevenly spaced levels.

#pragma once

#include <cstdint>

#include "kernels/formats/format.h"
#include "kernels/formats/ggml.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

inline constexpr float kIq4Levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};

// A block lies as q4_0's does.
struct Iq4NlLayout : GgmlLayout<4, /*kStoresMin=*/false> {
  static Floats Level(Words code) { return LookUp16(kIq4Levels, code); }
};

constexpr Format Iq4Nl(std::string_view name) {
  return {.name = name,
          .unit_elements = kGgmlBlock,
          .unit_bytes = Iq4NlLayout::kBytes,
          .block = kGgmlBlock,
          .decoder = Only<DecodeGgml<Iq4NlLayout>>};
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
