// One encoding of a request, validated and resolved.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/formats/format.h"
#include "kernels/plan/arrays.h"
#include "kernels/plan/grid.h"
#include "kernels/plan/normalization.h"
#include "kernels/plan/profiles.h"
#include "kernels/plan/shape.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

// The source or the target.
struct Side : Grouping {
  const char* name = "";
  const Format* format = nullptr;
  const Profile* profile = nullptr;

  PerArray<Supply> supply{};
  bool ranged = false;    // it takes min and max, and no other array
  bool rescaled = false;  // by a profile's own rule between integers
  ScaleType scale_type = ScaleType::kFloat32;
  ScaleTerms terms{};

  NormalizationPlan normalization{};  // for a source

  // The rest is for a target.
  bool is_target = false;
  bool computed = false;
  bool computes_tensor_scale = false;  // and then `terms` has it once the tensor has been seen
  bool symmetric = true;
  int32_t lowest = 0;  // the profile's lowest code, before any clamp
  Bounds bounds{};
  Rounding rounding = Rounding::kDivideEven;

  bool has_multiplier() const { return supply.multiplier != Supply::kAbsent; }
  // Whether it has a scale, or what stands in for one.
  bool scaled() const {
    return supply.scale != Supply::kAbsent || has_multiplier() || supply.max != Supply::kAbsent;
  }
  bool shifts() const { return supply.offset != Supply::kAbsent; }
  bool streams() const;
  // Whether a group's computed parameters follow from its largest magnitude alone.
  bool scales_by_magnitude() const { return symmetric && !ranged; }
  // Whether its elements are plain values rather than codes.
  bool holds_values() const { return format->castable && !scaled(); }
  // Where the last block starts if it is short and `ScaleRule::multiplies`; otherwise the end.
  int64_t short_block_start() const {
    const bool divides = format->has_parameters() && format->scales->multiplies;
    return divides ? grid.elements() & -format->block : grid.elements();
  }
  Packing packing() const { return format->packing(profile->low_bit_first); }
};

// The format among the loops' that a user means by this name, or null.
const Format* FormatCalled(const Loops& loops, const std::string& name);

// All of a source that does not depend on the shape. It follows `lent_profile`, the target's, if it
// has none.
absl::StatusOr<Side> PlanSource(const Loops& loops, const Encoding& source,
                                const std::vector<std::string>& streamed,
                                const std::string& lent_profile);

// The same of a target. `source` is empty where there is none.
absl::StatusOr<Side> PlanTarget(const Loops& loops, const Encoding& target, const Encoding& source,
                                const std::vector<std::string>& streamed, bool cast);

// Adds the groups to a side.
absl::Status PlanGroups(const Granularity& given, const std::vector<Extent>& extents,
                        const Limits& limits, Side& side);

// The target as a result describes it: what the plan decided is filled in, and it has no arrays.
Encoding Resolve(const Encoding& target, const Side& side);

}  // namespace quantwire::kernels
