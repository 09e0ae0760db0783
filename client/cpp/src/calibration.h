// Calibrates any number of groups, a run of them at a time.

#pragma once

#include <functional>

#include "quantwire/client.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::internal {

// As `CalibrateRequest`, for any number of groups.
struct Calibration {
  const Statistics& statistics;
  Encoding target;
  // With a `dtype`, the result is what a conversion from that source would compute.
  Encoding source;
  const CalibrateOptions& options;
  bool allow_empty;
};

// The most groups, and the most bins, in one part.
inline constexpr int64_t kMaxPartSize = 1 << 17;

// Gives the statistics of the next part, with up to `most` groups and bins.
using NextPart = std::function<kernels::Statistics(int64_t most)>;

// Joins what `calibrate` makes of each part. It may ask for its part again, with another size.
absl::StatusOr<Encoding> CalibrateInParts(
    const Calibration& calibration,
    const std::function<absl::StatusOr<Encoding>(const NextPart&)>& calibrate);

}  // namespace quantwire::internal
