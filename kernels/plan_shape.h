// Validating a shape and its slice.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/grid.h"
#include "quantwire/kernels/encoding.h"

namespace quantwire::kernels {

absl::StatusOr<std::vector<Extent>> PlanExtents(const Input& input);

// The tensor's shape before any slice.
std::vector<int64_t> ShapeOf(const std::vector<Extent>& extents);

}  // namespace quantwire::kernels
