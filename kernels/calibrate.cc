// Turning statistics into an encoding.

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "kernels/errors.h"
#include "kernels/plan.h"
#include "kernels/scales.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::kernels {
namespace {

absl::Status CheckStatistics(const Statistics& statistics, bool allow_empty) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto& [min, max, bins, counts] = statistics;
  if (min.size() != max.size()) {
    return Invalid("statistics.min has ", min.size(), " values and statistics.max ", max.size(),
                   ", but each needs one for every group");
  }
  bool any_value = false;
  for (size_t i = 0; i < min.size(); ++i) {
    if (min[i] == kInfinity && max[i] == -kInfinity) continue;
    if (!std::isfinite(min[i]) || !std::isfinite(max[i]) || min[i] > max[i]) {
      return Invalid("statistics.min[", i, "] is ", min[i], " and max is ", max[i],
                     ", but they must be finite and in order, or inf and -inf for no values");
    }
    any_value = true;
  }
  if (any_value || allow_empty) return absl::OkStatus();
  return Invalid("statistics hold no finite value, but calibration needs at least one");
}

}  // namespace

absl::StatusOr<Encoding> Calibrate(const Calibration& calibration) {
  const auto& [min, max, bins, counts] = calibration.statistics;
  if (!calibration.method.empty() && calibration.method != "minmax") {
    return Invalid("method is ", Quote(calibration.method), ", but must be one of: minmax");
  }
  const absl::StatusOr<Side> target = PlanCalibration(calibration.target);
  if (!target.ok()) return target.status();
  QUANTWIRE_RETURN_IF_ERROR(CheckStatistics(calibration.statistics, calibration.allow_empty));
  const Granularity& groups = calibration.target.granularity;
  if (min.size() > 1 && !groups.axis && groups.block_shape.empty() && target->type->block == 0) {
    return Invalid("statistics have ", min.size(),
                   " groups, but with no target.axis or block_shape they need 1");
  }

  std::vector<float> scale(min.size());
  std::vector<int32_t> zero_point(min.size());
  ComputeScales(*target, 0, min, max, scale.data(), zero_point.data());
  Encoding encoding = Resolve(calibration.target, *target);
  encoding.parameters = AsParameters(*target, scale, zero_point, true);
  return encoding;
}

}  // namespace quantwire::kernels
