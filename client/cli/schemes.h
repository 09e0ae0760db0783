// The schemes of the compressed-tensors layout: how each stores a linear layer, and what it puts in
// config.json.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/json.h"
#include "client/cli/files/stored_tensor.h"

namespace quantwire::cli {

// The arrays that take the place of a layer's weight, without their data.
struct LayerArrays {
  StoredArray codes;
  StoredArray scale;
  // Where the codes are packed: the weight's shape, as data.
  std::optional<StoredArray> shape;
};

class Scheme {
 public:
  static absl::StatusOr<Scheme> Find(const std::string& name, std::optional<int64_t> block_size);

  // That the groups divide the rows of all these weights.
  absl::Status CheckWidths(const std::vector<const StoredTensor*>& weights) const;

  Encoding EncodingFor(const StoredArray& weight) const;
  LayerArrays ArraysFor(const StoredArray& weight) const;

  // The "quantization_config" of a model whose linear layers are all so, but for `ignore`.
  Json Config(const std::vector<std::string>& ignore) const;

 private:
  struct Facts;
  Scheme(const Facts& facts, int64_t block_size) : facts_(&facts), block_size_(block_size) {}

  const Facts* facts_;
  // 0 for a scale to each row.
  int64_t block_size_;
};

}  // namespace quantwire::cli
