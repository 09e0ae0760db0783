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

  // The statistics file, which every client and the command read and write.
  static absl::StatusOr<Statistics> FromJson(std::string_view json);
  std::string ToJson() const;

  bool operator==(const Statistics&) const = default;
};

}  // namespace quantwire
