// The schemes of the compressed-tensors layout: how each stores a linear layer, and what it puts in
// config.json.

#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/models/tensor_info.h"
#include "quantwire/encoding.h"

namespace quantwire::models {

// The arrays that take the place of a layer's weight.
struct LayerArrays {
  TensorInfo codes;
  TensorInfo scale;
  // Where the codes are packed: the array whose data is the weight's shape.
  std::optional<TensorInfo> shape;
};

struct SchemeFacts;

class Scheme {
 public:
  static std::vector<std::string> Names();
  // `name` may be in capitals, as llm-compressor spells it.
  static absl::StatusOr<Scheme> Find(const std::string& name, std::optional<int64_t> block_size);

  // That the groups divide the rows of all these weights.
  absl::Status CheckWidths(const std::vector<const TensorInfo*>& weights) const;

  // Set where the layout allows this scheme but inference engines do not.
  std::optional<std::string> Warning() const;

  Encoding EncodingFor(const TensorInfo& weight) const;
  LayerArrays ArraysFor(const TensorInfo& weight) const;

  // The "quantization_config" of a model whose linear layers are all so, but for `ignore`.
  nlohmann::json Config(const std::vector<std::string>& ignore) const;

 private:
  Scheme(const SchemeFacts& facts, int64_t block_size) : facts_(&facts), block_size_(block_size) {}

  const SchemeFacts* facts_;
  // 0 for a scale to each row.
  int64_t block_size_;
};

}  // namespace quantwire::models
