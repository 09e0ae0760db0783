// What Client::Observe finds, and the JSON file that holds it. The fields mean what those of the
// same names mean in proto/quantwire/v1/quantizer.proto.
//
//   Statistics seen = client.Observe(first, {.axis = 1}).value();
//   absl::Status status = seen.Merge(client.Observe(second, {.axis = 1}).value());

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quantwire/encoding.h"

namespace quantwire {

struct Statistics {
  std::optional<int64_t> axis{};
  std::optional<int64_t> block_size{};
  Shape block_shape{};
  // Of `min` and `max`.
  Shape parameter_shape{};
  int64_t count = 0;
  int64_t nan_count = 0;
  int64_t infinite_count = 0;
  std::vector<float> min{};
  std::vector<float> max{};
  // Whether the histogram was left out. Its bins ascend, and none comes twice.
  bool range_only = false;
  std::vector<int64_t> bins{};
  std::vector<int64_t> bin_counts{};

  // Adds the statistics of another tensor with the same groups. Any split and any order give the
  // same result, which has a histogram only if both have.
  absl::Status Merge(const Statistics& other);

  // The Kolmogorov-Smirnov distance of each group's finite values from those of `other`, from 0 to
  // 1. Both need a histogram. It is taken at the edges of the bins, so it falls short of that of
  // the values themselves by at most the largest share that both sides have in one bin. A group
  // with no finite value is at 0 from another such, and at 1 from any other.
  absl::StatusOr<std::vector<double>> Distance(const Statistics& other) const;

  // The statistics file, which every client and the command read and write.
  static absl::StatusOr<Statistics> FromJson(std::string_view json);
  std::string ToJson() const;

  bool operator==(const Statistics&) const = default;
};

}  // namespace quantwire
