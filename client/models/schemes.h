// The schemes of compressed-tensors: the layout that each gives a linear layer, and what it puts in
// config.json.

#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/models/layout.h"
#include "client/models/tensor_info.h"

namespace quantwire::models {

struct SchemeFacts;

class Scheme {
 public:
  static std::vector<std::string> Names();
  // `name` may be in capitals, as llm-compressor spells it.
  static absl::StatusOr<Scheme> Find(const std::string& name, std::optional<int64_t> block_size);

  // In lower case.
  std::string name() const;
  const Layout& layout() const { return layout_; }

  // That the groups divide the rows of all these weights.
  absl::Status CheckWidths(const std::vector<const TensorInfo*>& weights) const;

  // Set where the layout allows this scheme for those weights, but loaders do not.
  std::optional<std::string> Warning(const std::vector<const TensorInfo*>& weights) const;

  // The "quantization_config" of a model whose linear layers are all so, but for `ignore`.
  nlohmann::json Config(const std::vector<std::string>& ignore) const;

 private:
  Scheme(const SchemeFacts& facts, const Layout& layout) : facts_(&facts), layout_(layout) {}

  const SchemeFacts* facts_;
  Layout layout_;
};

}  // namespace quantwire::models
