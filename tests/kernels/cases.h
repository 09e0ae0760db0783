// Random valid conversions, with inputs that sit where quantizers go wrong: on ties, at the ends of
// the range, and in groups that are zero, constant, tiny, huge or not finite.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "quantwire/kernels/converter.h"
#include "tests/kernels/feed.h"
#include "tests/kernels/random.h"

namespace quantwire::kernels {

struct Case {
  Conversion conversion;
  std::vector<std::byte> input;
};

// What a case must have. Names left empty are chosen at random.
struct Wish {
  std::string source{};
  std::string target{};
  std::string profile{};
  // Roughly; small cases are sometimes empty.
  int64_t elements = 500;
  // If set, the tensor is a matrix with rows this long, before any slice.
  int64_t row = 0;
  // Always, rather than now and then.
  bool normalized = false;
};

bool CanBeTarget(const std::string& dtype);

Case RandomCase(const Wish& wish, Random& random);
// One that is large enough to be split among threads, if it is fed whole.
Case RandomSharedCase(Wish wish, Random& random);
Granularity RandomGranularity(const std::vector<int64_t>& shape, Random& random);
Feeding RandomFeeding(const Case& which, Random& random);

// Input for a conversion whose other fields are final.
std::vector<std::byte> RandomInput(const Conversion& conversion, Random& random);
float RandomScale(Random& random);
// For each column, or each column of each expert; none for an empty tensor.
std::vector<float> RandomImportance(const std::vector<int64_t>& shape, Random& random);

}  // namespace quantwire::kernels
