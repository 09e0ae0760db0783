// Turning statistics into an encoding.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/engine/errors.h"
#include "kernels/engine/float_mode.h"
#include "kernels/plan/plan.h"
#include "kernels/plan/scales.h"
#include "kernels/statistics/distribution.h"
#include "kernels/statistics/histogram.h"
#include "kernels/statistics/least_error.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::kernels {
namespace {

constexpr double kDefaultPercentile = 99.99;

absl::Status CheckRanges(const Statistics& statistics, bool allow_empty) {
  const auto& [min, max, bins, counts] = statistics;
  if (min.size() != max.size()) {
    return Invalid("statistics.min has ", min.size(), " values and statistics.max ", max.size(),
                   ", but each needs one for every group");
  }
  bool any_value = false;
  for (size_t i = 0; i < min.size(); ++i) {
    if (min[i] == HUGE_VALF && max[i] == -HUGE_VALF) continue;
    if (!std::isfinite(min[i]) || !std::isfinite(max[i]) || min[i] > max[i]) {
      return Invalid("statistics.min[", i, "] is ", min[i], " and max is ", max[i],
                     ", but they must be finite and in order, or inf and -inf for no values");
    }
    any_value = true;
  }
  if (any_value || allow_empty) return absl::OkStatus();
  return Invalid("statistics hold no finite value, but calibration needs at least one");
}

absl::Status CheckBins(const Statistics& statistics) {
  const auto& [min, max, bins, counts] = statistics;
  if (bins.size() != counts.size()) {
    return Invalid("statistics.bins has ", bins.size(), " values and statistics.bin_counts ",
                   counts.size(), ", but each bin needs one count");
  }
  for (size_t i = 0; i < bins.size(); ++i) {
    const int64_t group = bins[i] >> kBinBits;
    if (group < 0 || group >= std::ssize(min) || (i > 0 && bins[i] <= bins[i - 1])) {
      return Invalid("statistics.bins[", i, "] is ", bins[i], ", but bins must ascend, from 0 to ",
                     (std::ssize(min) << kBinBits) - 1);
    }
    const Interval values = BinInterval(bins[i]);
    if (!(values.low <= max[group] && values.high >= min[group])) {
      return Invalid("statistics.bins[", i, "] is ", bins[i], ", which holds ", values.low,
                     ", but its group runs from ", min[group], " to ", max[group]);
    }
    if (counts[i] <= 0) {
      return Invalid("statistics.bin_counts[", i, "] is ", counts[i], ", but must be 1 or more");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckMethod(const Calibration& calibration) {
  const std::string& method = calibration.method;
  if (!method.empty() && method != "minmax" && method != "percentile" && method != "mse") {
    return Invalid("method is ", Quote(method), ", but must be one of: minmax, percentile, mse");
  }
  if (!calibration.percentile) return absl::OkStatus();
  if (method != "percentile") {
    return Invalid("percentile is given, but only the method \"percentile\" takes one");
  }
  if (*calibration.percentile > 0 && *calibration.percentile <= 100) return absl::OkStatus();
  return Invalid("percentile is ", *calibration.percentile,
                 ", but must be above 0 and at most 100");
}

Interval KeepShare(const Distribution& values, double share, bool symmetric) {
  Interval kept;
  if (symmetric) {
    kept.high = values.Magnitudes().Quantile(share);
    kept.low = -kept.high;
  } else {
    kept = {values.Quantile((1 - share) / 2), values.Quantile((1 + share) / 2)};
  }
  // Nearly all values are the same, so the few others are what there is to tell apart.
  return kept.low == kept.high ? values.range() : kept;
}

// Narrows each group's range as its histogram advises.
absl::Status NarrowRanges(const Calibration& calibration, const Side& target,
                          std::vector<float>& min, std::vector<float>& max) {
  const std::span<const int64_t> bins = calibration.statistics.bins;
  const std::span<const int64_t> counts = calibration.statistics.bin_counts;
  const double share = calibration.percentile.value_or(kDefaultPercentile) / 100;
  const LeastError least_error(target);
  size_t first = 0;
  for (int64_t group = 0; group < std::ssize(min); ++group) {
    if (min[group] > max[group]) continue;
    const size_t end = std::ranges::lower_bound(bins, (group + 1) << kBinBits) - bins.begin();
    if (end == first) {
      return Invalid("statistics have no histogram for group ", group, ", but the method ",
                     Quote(calibration.method), " needs one; observe without range_only");
    }
    const Distribution values(bins.subspan(first, end - first), counts.subspan(first, end - first),
                              {min[group], max[group]});
    const Interval range = calibration.method == "mse" ? least_error.Find(values)
                                                       : KeepShare(values, share, target.symmetric);
    min[group] = static_cast<float>(range.low);
    max[group] = static_cast<float>(range.high);
    first = end;
  }
  return absl::OkStatus();
}

// The blocks' scales depend on it, and are left to the conversion.
absl::StatusOr<Encoding> CalibrateTensorScale(const Calibration& calibration, const Side& target) {
  const Statistics& statistics = calibration.statistics;
  if (statistics.min.size() != 1) {
    return Invalid("statistics have ", statistics.min.size(),
                   " groups, but target.tensor_scale is computed from the whole tensor; "
                   "leave out axis and block_size, or give it");
  }
  if (!calibration.method.empty() && calibration.method != "minmax") {
    return Invalid("method is ", Quote(calibration.method),
                   ", but target.tensor_scale is computed only by \"minmax\"");
  }
  Encoding encoding = Resolve(calibration.target, target);
  encoding.parameters.tensor_scale = {
      ComputeTensorScale(target, statistics.min[0], statistics.max[0])};
  return encoding;
}

}  // namespace

absl::StatusOr<Encoding> Calibrate(const Calibration& calibration) {
  const StandardFloatMode mode;
  RETURN_IF_ERROR(CheckMethod(calibration));
  ASSIGN_OR_RETURN(const Side target, PlanCalibration(calibration.target, calibration.source));
  RETURN_IF_ERROR(CheckRanges(calibration.statistics, calibration.allow_empty));
  RETURN_IF_ERROR(CheckBins(calibration.statistics));
  if (target.computes_tensor_scale) return CalibrateTensorScale(calibration, target);
  std::vector<float> min = calibration.statistics.min;
  std::vector<float> max = calibration.statistics.max;
  const Granularity& groups = calibration.target.granularity;
  if (min.size() > 1 && !groups.axis && groups.block_shape.empty() && target.format->block == 0) {
    return Invalid("statistics have ", min.size(),
                   " groups, but with no target.axis or block_shape they need 1");
  }
  if (!calibration.method.empty() && calibration.method != "minmax") {
    RETURN_IF_ERROR(NarrowRanges(calibration, target, min, max));
  }

  Encoding encoding = Resolve(calibration.target, target);
  encoding.parameters.tensor_scale = calibration.target.parameters.tensor_scale;
  Computed out;
  const auto make_room = [&](Array, Supply supply, auto& values, auto*& first) {
    if (supply == Supply::kComputed) values.resize(min.size());
    first = values.data();
  };
  ForEachArray(make_room, target.supply, encoding.parameters, out);
  ComputeScales(target, 0, min, max, out);
  AddSharedZeroPoint(target, encoding.parameters);
  return encoding;
}

}  // namespace quantwire::kernels
