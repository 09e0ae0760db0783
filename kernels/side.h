// One encoding of a request, validated and resolved.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/grid.h"
#include "kernels/loops/loops.h"
#include "kernels/plan_shape.h"
#include "kernels/profiles.h"
#include "kernels/types.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

enum class ScaleType : uint8_t { kFloat32, kFloat16, kBfloat16, kE8m0 };

// Where one of an encoding's arrays comes from.
enum class Supply : uint8_t { kAbsent, kInline, kStreamed, kComputed };

// bitsandbytes divides by no less than this.
inline constexpr float kNf4ScaleFloor = 1e-38f;

// Calls visit(name, values) for each array.
template <class Visit>
void ForEachArray(const Parameters& parameters, Visit visit) {
  visit("scale", parameters.scale);
  visit("multiplier", parameters.multiplier);
  visit("zero_point", parameters.zero_point);
  visit("offset", parameters.offset);
  visit("min", parameters.min);
  visit("max", parameters.max);
}

// The source or the target.
struct Side : Grouping {
  const char* name = "";
  const Type* type = nullptr;
  const Profile* profile = nullptr;

  Supply scale = Supply::kAbsent;
  Supply zero_point = Supply::kAbsent;
  Supply offset = Supply::kAbsent;
  bool multiplier = false;  // the scale array holds reciprocals
  bool ranged = false;      // the offset and scale arrays hold minimums and maximums
  ScaleType scale_type = ScaleType::kFloat32;

  // The rest is for a target.
  bool is_target = false;
  bool symmetric = true;
  int32_t lowest = 0;  // the profile's lowest code, before any clamp
  Bounds bounds{};
  Rounding rounding = Rounding::kDivideEven;

  bool computed() const { return scale == Supply::kComputed; }
  bool shifts() const { return offset != Supply::kAbsent && !ranged; }
  // Whether its elements are plain values rather than codes.
  bool holds_values() const {
    return type->kind == Kind::kFloat ||
           (type->kind == Kind::kMinifloat && scale == Supply::kAbsent);
  }
  Packing packing() const { return type->packing(profile->low_bit_first); }

  // The arrays' names, and where they lie in Parameters.
  using Field = std::vector<float> Parameters::*;
  const char* scale_name() const { return ranged ? "max" : (multiplier ? "multiplier" : "scale"); }
  const char* offset_name() const { return ranged ? "min" : "offset"; }
  Field scale_field() const {
    return ranged ? &Parameters::max : (multiplier ? &Parameters::multiplier : &Parameters::scale);
  }
  Field offset_field() const { return ranged ? &Parameters::min : &Parameters::offset; }
};

// All of a source that does not depend on the shape. It follows `lent_profile`, the target's, if it
// has none.
absl::StatusOr<Side> PlanSource(const Encoding& source, const std::vector<std::string>& streamed,
                                const std::string& lent_profile);

// The same of a target. `source` is empty where there is none.
absl::StatusOr<Side> PlanTarget(const Encoding& target, const Encoding& source,
                                const std::vector<std::string>& streamed, bool cast);

// Adds the groups to a side.
absl::Status PlanGroups(const Granularity& given, const std::vector<Extent>& extents,
                        const Limits& limits, Side& side);

// The target as a result describes it: what the plan decided is filled in, and it has no arrays.
Encoding Resolve(const Encoding& target, const Side& side);

}  // namespace quantwire::kernels
