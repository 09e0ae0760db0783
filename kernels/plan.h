// A request, validated once and resolved into what the tiles need. The values of its parameters
// are checked as they arrive, by ParameterWindow.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/grid.h"
#include "kernels/loops/loops.h"
#include "kernels/profiles.h"
#include "kernels/types.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

enum class ScaleType : uint8_t { kFloat32, kFloat16, kBfloat16, kE8m0 };

// Where one of an encoding's arrays comes from.
enum class Supply : uint8_t { kAbsent, kInline, kStreamed, kComputed };

// bitsandbytes divides by no less than this.
inline constexpr float kNf4ScaleFloor = 1e-38f;

// How a tensor's elements are grouped.
struct Grouping {
  Grid grid{};
  std::vector<int64_t> parameter_shape{};
  // For messages: "axis 1 of shape [4, 768]", or "" for one group by default.
  std::string description{};
};

// The source or the target.
struct Side : Grouping {
  const char* name = "";
  const Type* type = nullptr;
  const Profile* profile = nullptr;

  Supply scale = Supply::kAbsent;
  Supply zero_point = Supply::kAbsent;
  Supply offset = Supply::kAbsent;
  bool multiplier = false;  // the scale array holds reciprocals
  ScaleType scale_type = ScaleType::kFloat32;

  // The rest is for a target.
  bool is_target = false;
  bool symmetric = true;
  int32_t lowest = 0;  // the profile's lowest code, before any clamp
  Bounds bounds{};
  Rounding rounding = Rounding::kDivideEven;

  bool computed() const { return scale == Supply::kComputed; }
};

struct InputPlan {
  std::vector<Extent> extents;
  Side source;

  // The slice as a tensor of its own.
  std::vector<Extent> ResultExtents() const;
};

struct Plan : InputPlan {
  Side target;
  Rescaling rescaling = Rescaling::kNone;
  bool measure_error = false;
  Result result;

  // Both sides fill whole bytes at multiples of this many elements.
  int64_t unit() const;
};

// `target_profile` is followed by a source that has none.
absl::StatusOr<InputPlan> PlanInput(const Input& input, const Limits& limits,
                                    const std::string& target_profile = "");

absl::StatusOr<Plan> PlanConversion(const Conversion& conversion, const Limits& limits);

// `prefix` goes before field names in messages.
absl::StatusOr<Grouping> PlanGrouping(const Granularity& granularity, const std::string& prefix,
                                      const std::vector<Extent>& extents, const Limits& limits);

// A target whose parameters are to be computed, for no tensor in particular.
absl::StatusOr<Side> PlanCalibration(const Encoding& target);

// The target as a result describes it: what the plan decided is filled in, and it has no arrays.
Encoding Resolve(const Encoding& target, const Side& side);

}  // namespace quantwire::kernels
