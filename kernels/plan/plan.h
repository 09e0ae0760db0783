// A request, validated once and resolved into what the tiles need. The values of its parameters
// are checked as they arrive, by ParameterWindow.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/formats/format.h"
#include "kernels/plan/grid.h"
#include "kernels/plan/side.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

// More than the shapes, names and descriptions of any plan take on the heap.
inline constexpr int64_t kPlanBytes = 4096;

struct InputPlan {
  std::vector<Extent> extents;
  Side source;

  // The slice as a tensor of its own.
  std::vector<Extent> ResultExtents() const;
  // The input as it is stored: padding at the end of its rows is something to slice off.
  std::vector<Extent> StoredExtents() const;
  // Whether any stored element is not wanted.
  bool sliced() const;
  // The elements that are read together. The reader gives a slice's whole bytes each.
  int64_t read_unit() const { return sliced() ? 1 : source.format->unit_elements; }
  const Reach& reach() const { return source.normalization.reach; }
};

struct Plan : InputPlan {
  Side target;
  Rescaling rescaling = Rescaling::kNone;
  bool measure_error = false;
  // Both sides fill whole bytes at multiples of this many elements.
  int64_t unit = 1;
  bool weighted = false;
  // Of an element, as `Format::cost`.
  int64_t cost = 1;
  // Input is left to gather up to multiples of this many elements, a power of two.
  int64_t batch = 1;
  // Set where encoding needs a sum over each row.
  std::optional<Grid> rows{};
  // Set where the target's tensor scale is computed: the tensor as one group.
  std::optional<Grid> whole{};
  Result result{};

  bool searches() const { return weighted || cost > 1; }
  // Whether no element can be encoded before all of its band has been seen, and those bands.
  bool holds_bands() const { return target.computed || rows; }
  const Grid& bands() const { return rows ? *rows : target.grid; }
  // The most elements that wait for the rest of their band or tensor.
  int64_t held_elements() const {
    if (whole) return whole->elements();
    return holds_bands() ? bands().band_elements() : 0;
  }
};

// `target_profile` is followed by a source that has none.
absl::StatusOr<InputPlan> PlanInput(const Loops& loops, const Input& input, const Limits& limits,
                                    const std::string& target_profile = "");

absl::StatusOr<Plan> PlanConversion(const Loops& loops, const Conversion& conversion,
                                    const Limits& limits);

// A target whose parameters are to be computed, for no tensor in particular.
absl::StatusOr<Side> PlanCalibration(const Encoding& target, const Encoding& source);

}  // namespace quantwire::kernels
