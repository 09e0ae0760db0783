// `quantwire compare A.json B.json`: how far the values of two statistics files lie apart.

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/terminal.h"
#include "client/cli/warnings.h"
#include "client/files/json.h"
#include "client/files/json_forms.h"
#include "client/files/stored_tensor.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

// The index on each axis of the element at that place in row-major order.
Shape Unflatten(int64_t place, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; place /= shape[axis]) {
    index[axis] = place % shape[axis];
  }
  return index;
}

absl::StatusOr<Statistics> LoadHistograms(const std::string& path,
                                          std::vector<std::string>& warnings) {
  ASSIGN_OR_RETURN(Statistics seen, files::LoadForm<Statistics>(path));
  if (seen.range_only) {
    return absl::InvalidArgumentError(
        path +
        " has no histogram; make it with `calibrate --save-statistics`, or observe without " +
        "range_only");
  }
  if (seen.min.empty()) return absl::InvalidArgumentError(path + " has no groups");
  if (const int64_t count = seen.nan_count + seen.infinite_count; count > 0) {
    warnings.push_back(absl::StrCat(path, ": ", count, " of its ", seen.count,
                                    " values are NaN or infinite, which the distance leaves out"));
  }
  return seen;
}

}  // namespace

absl::Status RunDrift(const Flags& flags) {
  if (!IsJsonName(flags.inputs[0]) || !IsJsonName(flags.result)) {
    return absl::InvalidArgumentError(
        "a distance needs two files of statistics, as A.json B.json; `calibrate --save-statistics` "
        "makes them");
  }
  const double threshold = flags.threshold.value_or(1);
  if (!(threshold >= 0 && threshold <= 1)) {
    return absl::InvalidArgumentError("--threshold must be from 0 to 1, as distances are");
  }
  std::vector<std::string> warnings;
  ASSIGN_OR_RETURN(const Statistics first, LoadHistograms(flags.inputs[0], warnings));
  ASSIGN_OR_RETURN(const Statistics second, LoadHistograms(flags.result, warnings));
  ASSIGN_OR_RETURN(const std::vector<double> distances, first.Distance(second));
  const auto largest = std::ranges::max_element(distances);
  const Shape worst = Unflatten(largest - distances.begin(), first.parameter_shape);
  const double mean = std::accumulate(distances.begin(), distances.end(), 0.0) /
                      static_cast<double>(distances.size());
  const int64_t past = std::ranges::count_if(distances, [&](double d) { return d > threshold; });

  PrintWarnings(warnings);
  if (flags.json) {
    PrintLine(stdout, files::Dump({{"distance", *largest},
                                   {"worst_group", worst},
                                   {"mean_distance", mean},
                                   {"groups_past_threshold", past},
                                   {"parameter_shape", first.parameter_shape},
                                   {"distances", distances},
                                   {"warnings", warnings}}));
  } else {
    std::string line = absl::StrFormat("distance %.4f", *largest);
    if (distances.size() > 1) {
      absl::StrAppendFormat(&line, " in group %s, and %.4f on average over %d groups",
                            files::Show(worst), mean, distances.size());
    }
    PrintLine(stdout, line);
  }
  if (past == 0) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrFormat("the distance is past the threshold of %g in %d of %d groups", threshold,
                      past, distances.size()));
}

}  // namespace quantwire::cli
