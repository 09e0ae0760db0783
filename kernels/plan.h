// A request, validated once and resolved into what the tiles need. The values of its parameters
// are checked as they arrive, by ParameterWindow.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/grid.h"
#include "kernels/loops/loops.h"
#include "kernels/side.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

struct InputPlan {
  std::vector<Extent> extents;
  Side source;

  // The slice as a tensor of its own.
  std::vector<Extent> ResultExtents() const;
  // The input as it is stored: padding at the end of its rows is something to slice off.
  std::vector<Extent> StoredExtents() const;
  // Whether any stored element is not wanted.
  bool sliced() const;
};

struct Plan : InputPlan {
  Side target;
  Rescaling rescaling = Rescaling::kNone;
  bool measure_error = false;
  // Both sides fill whole bytes at multiples of this many elements.
  int64_t unit = 1;
  Result result{};
};

// `target_profile` is followed by a source that has none.
absl::StatusOr<InputPlan> PlanInput(const Input& input, const Limits& limits,
                                    const std::string& target_profile = "");

absl::StatusOr<Plan> PlanConversion(const Conversion& conversion, const Limits& limits);

// A target whose parameters are to be computed, for no tensor in particular.
absl::StatusOr<Side> PlanCalibration(const Encoding& target, const Encoding& source);

}  // namespace quantwire::kernels
