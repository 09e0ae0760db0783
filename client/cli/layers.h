// Tells a model's linear layers from its other tensors, by the names that transformers gives them.
// The compressed-tensors layout describes only linear layers, and a checkpoint does not say which
// those are.

#pragma once

#include <string>
#include <vector>

#include "client/cli/files/stored_tensor.h"

namespace quantwire::cli {

struct Verdict {
  enum Kind { kLinear, kLeaveAlone, kRefuse };

  Kind kind = kLinear;
  // For the last two. It reads on from the tensor's name.
  std::string reason{};
};

// `model_type` is that of config.json.
Verdict Classify(const StoredArray& array, const std::string& model_type);

// The layer that has this tensor as its weight; empty if it is no layer's.
std::string LayerOf(const std::string& name);

// Entries for the config's "ignore" that cover the output heads. One that is tied to an embedding
// is a linear layer of the model, though the checkpoint has no tensor for it.
std::vector<std::string> HeadPatterns();

}  // namespace quantwire::cli
