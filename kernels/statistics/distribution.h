// One group's values as its histogram tells of them: spread evenly over each bin, but never beyond
// the group's minimum and maximum.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quantwire::kernels {

struct Interval {
  double low = 0;
  double high = 0;
};

// The values that belong to a finite bin.
Interval BinInterval(int64_t bin);

class Distribution {
 public:
  struct Cell : Interval {
    double count = 0;
  };

  // There is at least one bin, and each overlaps the range.
  Distribution(std::span<const int64_t> bins, std::span<const int64_t> counts, Interval range);

  // The distribution of the absolute values.
  Distribution Magnitudes() const;

  Interval range() const { return range_; }
  // In ascending order.
  std::span<const Cell> cells() const { return cells_; }

  // The value below which this fraction lies, interpolated between ranks as numpy does.
  double Quantile(double fraction) const;

 private:
  Distribution() = default;
  double ValueOfRank(double rank) const;

  std::vector<Cell> cells_;
  Interval range_;
  double count_ = 0;
};

}  // namespace quantwire::kernels
