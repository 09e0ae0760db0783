// What a checkpoint's tensors are, by the names that transformers gives them. The
// compressed-tensors layout describes only linear layers, and a checkpoint does not say which those
// are.

#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "client/models/tensor_info.h"

namespace quantwire::models {

// What config.json says that the names do not.
struct Architecture {
  static Architecture From(const nlohmann::json& config);

  std::string model_type{};
  // That of the language model, where the config has several.
  std::string text_model_type{};
  // The first of "architectures".
  std::string class_name{};
  // DeepSeek and GLM number their multi-token prediction layers on from the ordinary ones.
  std::optional<int64_t> first_prediction_layer{};
};

struct Verdict {
  enum Kind { kLinear, kLeaveAlone, kRefuse };

  Kind kind = kLinear;
  // For the last two. It reads on from the tensor's name.
  std::string reason{};
};

Verdict Classify(const TensorInfo& tensor, const Architecture& architecture);

// The layer that has this tensor as its weight; empty if it is no layer's.
std::string LayerOf(const std::string& name);

// A part beside the language model, which inference engines may build unquantized whatever the
// config says.
struct SidePart {
  // The start of the tensor's name, such as "model.vision_tower".
  std::string module;
  // Such as "a vision tower".
  const char* what;
  // Whether it is a decoder layer after the last ordinary one.
  bool numbered = false;
};

std::optional<SidePart> SidePartOf(const std::string& name, const Architecture& architecture);

// Layers that engines load into one matrix, so that all or none of them must be quantized.
struct Fusion {
  // The engines' name for the whole.
  std::string layer;
  std::vector<std::string> partners;
};

std::optional<Fusion> FusionOf(const std::string& layer);

// The module into which engines load this tensor with all the other experts of its layer.
std::optional<std::string> ExpertsOf(const TensorInfo& tensor);

// Regular expressions for the heads and the routers under any of their names, since a head that is
// tied to an embedding has no tensor.
std::vector<std::string> HeadAndRouterExpressions();

}  // namespace quantwire::models
