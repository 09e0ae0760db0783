// What the client's sources need to know of statistics.

#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "quantwire/statistics.h"

namespace quantwire::internal {

inline constexpr int64_t kBinsPerGroup = 1 << 16;

// Whether the arrays agree with each other, as those from a file or a caller may not.
absl::Status CheckArrays(const Statistics& statistics);

// `target` with the groups of the statistics, or an error if it names others.
absl::StatusOr<Encoding> WithGroupsOf(const Statistics& statistics, Encoding target);

template <class T, class Values>
void Append(std::vector<T>& to, const Values& values) {
  to.insert(to.end(), values.begin(), values.end());
}

// Adds up bins that come in any order, in memory that follows the number of different ones.
class BinSum {
 public:
  // The two must be of one length.
  void Add(std::span<const int64_t> bins, std::span<const int64_t> counts);
  // Replaces the histogram of `statistics`.
  void WriteTo(Statistics& statistics);

 private:
  void Compact();

  std::vector<std::pair<int64_t, int64_t>> entries_;
  // This many at the front ascend, with none twice.
  int64_t compacted_ = 0;
};

}  // namespace quantwire::internal
