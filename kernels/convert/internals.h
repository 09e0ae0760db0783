// What the server and the embedded engine need of a converter, beyond its installed header.

#pragma once

#include <cstdint>

#include "quantwire/kernels/converter.h"

namespace quantwire::kernels {

struct ConverterInternals {
  // Roughly how many times as long an element takes as one from float32 to int8.
  static int64_t Cost(const Converter& converter);

  // Begins another tensor of the same conversion, for far less than Create costs.
  static void Restart(Converter& converter);
};

}  // namespace quantwire::kernels
