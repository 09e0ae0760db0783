// Searches for the range whose parameters give a distribution the least mean squared error.

#pragma once

#include <vector>

#include "kernels/plan/side.h"
#include "kernels/statistics/distribution.h"

namespace quantwire::kernels {

class LeastError {
 public:
  // `target` must outlive this.
  explicit LeastError(const Side& target);

  Interval Find(const Distribution& values) const;

 private:
  // A value that a code stands for at a scale of 1, and the integral of the squared rounding error
  // up to it.
  struct Level {
    double value;
    double error_below;
  };

  Interval TryZeroPoints(const Distribution& values, Interval start) const;
  double ErrorOf(const Distribution& values, Interval range) const;
  Level Nearest(double x) const;

  const Side* target_;
  std::vector<Level> levels_;  // ascending; empty for an integer type
};

}  // namespace quantwire::kernels
