// Validating a shape, its slice and its groups.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/plan/grid.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

// How a tensor's elements are grouped.
struct Grouping {
  Grid grid{};
  std::vector<int64_t> parameter_shape{};
  // For messages: "axis 1 of shape [4, 768]", or "" for one group by default.
  std::string description{};
};

absl::StatusOr<std::vector<Extent>> PlanExtents(const Input& input);

// `prefix` goes before field names in messages.
absl::StatusOr<Grouping> PlanGrouping(const Granularity& granularity, const std::string& prefix,
                                      const std::vector<Extent>& extents, const Limits& limits);

// The tensor's shape, and its number of elements, before any slice.
std::vector<int64_t> ShapeOf(const std::vector<Extent>& extents);
int64_t ElementsOf(const std::vector<Extent>& extents);

}  // namespace quantwire::kernels
