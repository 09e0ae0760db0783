#include "client/cpp/src/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/src/input.h"
#include "common/status_macros.h"

namespace quantwire {
namespace internal {
namespace {

// Whether `axis` is that of the statistics, perhaps counted from the other end. Only those of
// blocks tell how many axes their tensor had; others are taken to be of two or more.
bool MayBeAxisOf(const Statistics& statistics, int64_t axis) {
  const auto [low, high] = std::minmax({axis, statistics.axis.value_or(axis)});
  if (low >= 0 || high < 0) return low == high;
  if (statistics.block_size) return low + std::ssize(statistics.parameter_shape) == high;
  return low != -1 || high != 0;
}

}  // namespace

absl::Status CheckArrays(const Statistics& statistics) {
  const auto invalid = [](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(parts...));
  };
  const int64_t groups = std::ssize(statistics.min);
  if (ElementsOf(statistics.parameter_shape) != static_cast<double>(groups) ||
      std::ssize(statistics.max) != groups) {
    return invalid("min has ", groups, " values and max has ", statistics.max.size(),
                   ", but parameter_shape is [", absl::StrJoin(statistics.parameter_shape, ", "),
                   "]");
  }
  for (int64_t i = 0; i < groups; ++i) {
    const float min = statistics.min[i];
    const float max = statistics.max[i];
    const bool no_values = min == INFINITY && max == -INFINITY;
    if (!no_values && !(std::isfinite(min) && std::isfinite(max) && min <= max)) {
      return invalid("min[", i, "] is ", min, " and max is ", max,
                     ", but they must be finite and in order, or inf and -inf for no values");
    }
  }
  const std::vector<int64_t>& bins = statistics.bins;
  if (bins.size() != statistics.bin_counts.size()) {
    return invalid("bins has ", bins.size(), " values, but bin_counts has ",
                   statistics.bin_counts.size());
  }
  if (std::min({statistics.count, statistics.nan_count, statistics.infinite_count}) < 0 ||
      statistics.nan_count > statistics.count - statistics.infinite_count) {
    return invalid("count is ", statistics.count, ", but must cover nan_count, ",
                   statistics.nan_count, ", and infinite_count, ", statistics.infinite_count,
                   ", and none may be negative");
  }
  int64_t unbinned = statistics.count;
  for (size_t i = 0; i < bins.size(); ++i) {
    if (bins[i] <= (i == 0 ? -1 : bins[i - 1]) || bins[i] / kBinsPerGroup >= groups) {
      return invalid("bins[", i, "] is ", bins[i], ", but bins must ascend from 0 and stay below ",
                     groups * kBinsPerGroup);
    }
    const int64_t count = statistics.bin_counts[i];
    if (count <= 0 || count > unbinned) {
      return invalid("bin_counts[", i, "] is ", count,
                     ", but the counts must be positive and add up to at most ", statistics.count);
    }
    unbinned -= count;
  }
  return absl::OkStatus();
}

std::string DescribeGroups(const Statistics& statistics) {
  std::string text = absl::StrCat("shape [", absl::StrJoin(statistics.parameter_shape, ", "), "]");
  if (statistics.axis) absl::StrAppend(&text, ", axis ", *statistics.axis);
  if (statistics.block_size) absl::StrAppend(&text, ", block_size ", *statistics.block_size);
  if (!statistics.block_shape.empty()) {
    absl::StrAppend(&text, ", block_shape [", absl::StrJoin(statistics.block_shape, ", "), "]");
  }
  return text;
}

absl::StatusOr<Encoding> WithGroupsOf(const Statistics& statistics, Encoding target) {
  // Statistics that a caller has filled in may leave it to the target to name their groups.
  const bool named = statistics.axis || statistics.block_size || !statistics.block_shape.empty();
  if (!named && statistics.min.size() != 1) return target;
  const auto differs = [&](const char* field, const auto& value) {
    return absl::InvalidArgumentError(
        absl::StrCat("target.", field, " is ", value, ", but the statistics are of ",
                     DescribeGroups(statistics), "; leave it out, or observe those groups"));
  };
  if (target.axis && !(statistics.axis && MayBeAxisOf(statistics, *target.axis))) {
    return differs("axis", *target.axis);
  }
  if (target.block_size && target.block_size != statistics.block_size) {
    return differs("block_size", *target.block_size);
  }
  if (!target.block_shape.empty() && target.block_shape != statistics.block_shape) {
    return differs("block_shape", absl::StrCat("[", absl::StrJoin(target.block_shape, ", "), "]"));
  }
  if (!target.axis) target.axis = statistics.axis;
  target.block_size = statistics.block_size;
  target.block_shape = statistics.block_shape;
  return target;
}

void BinSum::Add(std::span<const int64_t> bins, std::span<const int64_t> counts) {
  for (size_t i = 0; i < bins.size(); ++i) entries_.emplace_back(bins[i], counts[i]);
  if (std::ssize(entries_) > 2 * compacted_) Compact();
}

void BinSum::Compact() {
  const auto middle = entries_.begin() + compacted_;
  if (!std::is_sorted(middle, entries_.end())) std::sort(middle, entries_.end());
  decltype(entries_) sorted(entries_.size());
  std::merge(entries_.begin(), middle, middle, entries_.end(), sorted.begin());
  compacted_ = 0;
  for (const auto& entry : sorted) {
    if (compacted_ > 0 && entries_[compacted_ - 1].first == entry.first) {
      entries_[compacted_ - 1].second += entry.second;
    } else {
      entries_[compacted_++] = entry;
    }
  }
  entries_.resize(compacted_);
}

void BinSum::WriteTo(Statistics& statistics) {
  Compact();
  statistics.bins.resize(entries_.size());
  statistics.bin_counts.resize(entries_.size());
  for (size_t i = 0; i < entries_.size(); ++i) {
    std::tie(statistics.bins[i], statistics.bin_counts[i]) = entries_[i];
  }
}

}  // namespace internal

namespace {

// Puts -0 below 0, so that the order of merging does not decide between them.
bool Below(float a, float b) { return a < b || (a == b && std::signbit(a)); }

absl::Status CheckAlike(const Statistics& a, const Statistics& b, const char* verb) {
  using internal::DescribeGroups;
  if (DescribeGroups(a) != DescribeGroups(b)) {
    return absl::InvalidArgumentError(absl::StrCat("statistics of ", DescribeGroups(a), " cannot ",
                                                   verb, " with those of ", DescribeGroups(b)));
  }
  RETURN_IF_ERROR(internal::CheckArrays(a));
  return internal::CheckArrays(b);
}

// Renumbers a bin within its group: the negative ones run backwards, and the two zeros are one.
int64_t InOrderOfValue(int64_t bin) {
  constexpr int64_t kSign = internal::kBinsPerGroup / 2;
  return (bin & kSign) != 0 ? bin - 2 * (bin % kSign) : bin + kSign;
}

}  // namespace

absl::StatusOr<std::vector<double>> Statistics::Distance(const Statistics& other) const {
  RETURN_IF_ERROR(CheckAlike(*this, other, "be compared"));
  if (range_only || other.range_only) {
    return absl::InvalidArgumentError(
        "a distance needs the histograms of both sides; observe without range_only");
  }
  struct Step {
    int64_t bin;
    int side;
    double count;
  };
  struct Group {
    double total[2];
    double below[2];
    double Share(int side) const { return below[side] / std::max(total[side], 1.0); }
  };
  std::vector<Step> steps;
  std::vector<Group> groups(min.size());
  for (const int side : {0, 1}) {
    const Statistics& of = side == 0 ? *this : other;
    for (size_t i = 0; i < of.bins.size(); ++i) {
      steps.push_back({InOrderOfValue(of.bins[i]), side, static_cast<double>(of.bin_counts[i])});
      groups[of.bins[i] / internal::kBinsPerGroup].total[side] += steps.back().count;
    }
  }
  std::sort(steps.begin(), steps.end(), [](const Step& a, const Step& b) { return a.bin < b.bin; });
  std::vector<double> distances(groups.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const int64_t index = steps[i].bin / internal::kBinsPerGroup;
    Group& group = groups[index];
    group.below[steps[i].side] += steps[i].count;
    if (i + 1 < steps.size() && steps[i + 1].bin == steps[i].bin) continue;
    distances[index] = std::max(distances[index], std::abs(group.Share(0) - group.Share(1)));
  }
  return distances;
}

absl::Status Statistics::Merge(const Statistics& other) {
  RETURN_IF_ERROR(CheckAlike(*this, other, "merge"));
  if (other.count > std::numeric_limits<int64_t>::max() - count) {
    return absl::InvalidArgumentError("the two counts add up to more than 64 bits hold");
  }
  for (size_t i = 0; i < min.size(); ++i) {
    min[i] = std::min(min[i], other.min[i], Below);
    max[i] = std::max(max[i], other.max[i], Below);
  }
  count += other.count;
  nan_count += other.nan_count;
  infinite_count += other.infinite_count;
  range_only = range_only || other.range_only;
  internal::BinSum sum;
  if (!range_only) {
    sum.Add(bins, bin_counts);
    sum.Add(other.bins, other.bin_counts);
  }
  sum.WriteTo(*this);
  return absl::OkStatus();
}

}  // namespace quantwire
