// The arithmetic of docs/arithmetic.md, one element at a time, written to be read. It shares no
// code with the kernels, which must give exactly its results.
//
//   reference::Outcome expected = reference::Convert(conversion, input);
//
// It checks nothing: give it only what Converter::Create accepts, with every parameter array in its
// encoding and the whole input.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::reference {

struct Outcome {
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
  // Empty unless the target's parameters were computed.
  kernels::Parameters computed;
  kernels::Report report;
};

Outcome Convert(const kernels::Conversion& conversion, kernels::Bytes input);

struct Observed {
  // Its bins ascend, and none comes twice.
  kernels::Statistics statistics;
  int64_t count = 0;
  int64_t nan_count = 0;
  int64_t infinite_count = 0;
};

Observed Observe(const kernels::Observation& observation, kernels::Bytes input);

}  // namespace quantwire::reference
