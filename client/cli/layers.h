// Tells a model's linear layers from its other tensors, by the names that transformers gives them.
// The compressed-tensors layout describes only linear layers, and a checkpoint does not say which
// those are.

#pragma once

#include <optional>
#include <set>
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

// The config's "ignore" cannot go by the checkpoint's names alone: a head that is tied to an
// embedding has no tensor, and transformers renames some layers as it loads them.

// Entries for the heads and the routers, under any of their names.
std::vector<std::string> IgnoredByKind();

// An entry for the layers that a pattern of --skip matches, under any prefix. There is none where
// that would cover one of the `quantized` weights, or for a pattern with brackets or the like.
std::optional<std::string> IgnoredByPattern(const std::string& pattern,
                                            const std::set<std::string>& quantized);

}  // namespace quantwire::cli
