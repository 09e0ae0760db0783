// The report of a conversion that was made in parts.

#pragma once

#include <algorithm>
#include <string>

#include "quantwire/tensor.h"

namespace quantwire::internal {

// All but the error, since the errors of parts do not say what they count.
inline void AddTo(Report& total, const Report& part) {
  total.count += part.count;
  total.clipped_low += part.clipped_low;
  total.clipped_high += part.clipped_high;
  total.nan_count += part.nan_count;
  total.overflow_count += part.overflow_count;
  total.lane = part.lane;
  for (const std::string& warning : part.warnings) {
    if (std::ranges::count(total.warnings, warning) == 0) total.warnings.push_back(warning);
  }
}

}  // namespace quantwire::internal
