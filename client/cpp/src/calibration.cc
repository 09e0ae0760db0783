#include "client/cpp/src/calibration.h"

#include <algorithm>

#include "client/cpp/src/encodings.h"
#include "client/cpp/src/statistics.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

// The groups from `first` on, as many as `most` groups and bins allow. It takes at least two, so
// that one value for each can be told from one value for all.
kernels::Statistics CutPart(const Statistics& whole, std::span<const int64_t> bins, int64_t first,
                            int64_t most) {
  const auto bin_at = [&](int64_t group) {
    return std::ranges::lower_bound(bins, group * kBinsPerGroup) - bins.begin();
  };
  const int64_t first_bin = bin_at(first);
  int64_t end = first + most;
  if (first_bin + most < std::ssize(bins)) {
    end = std::min(end, bins[first_bin + most] / kBinsPerGroup);
  }
  end = std::min(std::max(end, first + 2), std::ssize(whole.min));
  const int64_t end_bin = bin_at(end);

  kernels::Statistics part{
      .min = {whole.min.begin() + first, whole.min.begin() + end},
      .max = {whole.max.begin() + first, whole.max.begin() + end},
      .bins = {bins.begin() + first_bin, bins.begin() + end_bin},
      .bin_counts = {whole.bin_counts.begin() + first_bin, whole.bin_counts.begin() + end_bin}};
  for (int64_t& bin : part.bins) bin -= first * kBinsPerGroup;
  return part;
}

}  // namespace

absl::StatusOr<Encoding> CalibrateInParts(
    const Calibration& calibration,
    const std::function<absl::StatusOr<Encoding>(const NextPart&)>& calibrate) {
  const Statistics& whole = calibration.statistics;
  std::span<const int64_t> bins;
  if (calibration.options.method != "minmax") bins = whole.bins;

  int64_t done = 0;
  int64_t taken = 0;
  const NextPart next = [&](int64_t most) {
    kernels::Statistics part = CutPart(whole, bins, done, std::min(most, kMaxPartSize));
    taken = std::ssize(part.min);
    return part;
  };
  // An array that is shorter than its groups has one value for all of them, or none.
  const auto extend = [&](int, auto& array, const auto& more) {
    if (std::ssize(array) == done) Append(array, more);
  };
  ASSIGN_OR_RETURN(Encoding result, calibrate(next));
  for (done = taken; done < std::ssize(whole.min); done += taken) {
    ASSIGN_OR_RETURN(const Encoding more, calibrate(next));
    ForEachArray(extend, result, more);
  }
  return result;
}

}  // namespace quantwire::internal
