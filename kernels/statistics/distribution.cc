#include "kernels/statistics/distribution.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "kernels/statistics/histogram.h"

namespace quantwire::kernels {
namespace {

std::pair<double, double> Ends(const Interval& interval) { return {interval.low, interval.high}; }

}  // namespace

Interval BinInterval(int64_t bin) {
  const uint32_t bits = static_cast<uint32_t>(bin) << kBinBits;
  const auto inner = std::bit_cast<float>(bits);
  const auto outer = std::bit_cast<float>(bits | ((1U << kBinBits) - 1));
  return {std::min(inner, outer), std::max(inner, outer)};
}

Distribution::Distribution(std::span<const int64_t> bins, std::span<const int64_t> counts,
                           Interval range)
    : range_(range) {
  cells_.reserve(bins.size());
  for (size_t i = 0; i < bins.size(); ++i) {
    Interval cell = BinInterval(bins[i]);
    // What lies in a bin with zero is nearly always zero itself.
    if (cell.low == 0 || cell.high == 0) cell = {};
    cells_.push_back({{std::clamp(cell.low, range.low, range.high),
                       std::clamp(cell.high, range.low, range.high)},
                      static_cast<double>(counts[i])});
    count_ += cells_.back().count;
  }
  std::ranges::sort(cells_, {}, Ends);
}

Distribution Distribution::Magnitudes() const {
  std::vector<Cell> folded = cells_;
  for (Cell& cell : folded) {
    if (cell.low < 0) cell = {{-cell.high, -cell.low}, cell.count};
  }
  std::ranges::sort(folded, {}, Ends);
  Distribution result;
  for (const Cell& cell : folded) {
    if (result.cells_.empty() || result.cells_.back().high < cell.low) {
      result.cells_.push_back(cell);
    } else {
      result.cells_.back().high = std::max(result.cells_.back().high, cell.high);
      result.cells_.back().count += cell.count;
    }
  }
  result.range_ = {folded.front().low, std::max(-range_.low, range_.high)};
  result.count_ = count_;
  return result;
}

double Distribution::Quantile(double fraction) const {
  const double rank = fraction * (count_ - 1);
  const double below = std::floor(rank);
  return std::lerp(ValueOfRank(below), ValueOfRank(below + 1), rank - below);
}

double Distribution::ValueOfRank(double rank) const {
  if (rank >= count_ - 1) return range_.high;
  if (rank == 0) return range_.low;
  for (const Cell& cell : cells_) {
    if (rank < cell.count) return std::lerp(cell.low, cell.high, (rank + 0.5) / cell.count);
    rank -= cell.count;
  }
  return range_.high;
}

}  // namespace quantwire::kernels
