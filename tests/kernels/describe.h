// Words for a failed comparison, enough to write the case out by hand.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/feed.h"

namespace quantwire::kernels {

std::string Describe(const Conversion& conversion);
std::string Describe(const Engine& engine, const Feeding& feeding);

// The first way in which `actual` differs from `expected`, or "".
std::string Difference(const Conversion& conversion, Bytes input,
                       const reference::Outcome& expected,
                       const absl::StatusOr<reference::Outcome>& actual);
std::string Difference(const reference::Observed& expected,
                       const absl::StatusOr<reference::Observed>& actual);
// A single zero point, or none, stands for all groups.
std::string Difference(const Parameters& expected, const Parameters& actual);

}  // namespace quantwire::kernels
