// Reads a checkpoint that is quantized already: by compressed-tensors, or in the block-FP8 form of
// DeepSeek and Qwen. The config says which layouts there are, and a layer's arrays which it has.

#pragma once

#include <map>
#include <string>

#include "client/files/model_folder.h"

namespace quantwire::models {

// Whether the config names any quantization, be it one that we read or not.
bool IsQuantized(const files::Json& config);

// That we read the quantization that it names. Any other is refused by name.
absl::Status CheckMethod(const std::string& folder, const files::Json& config);

struct QuantizedLayer {
  // The float type in which its publisher's dequantizer gives its values.
  std::string value_type;
  // Of all its arrays.
  int64_t bytes = 0;
};

// By the names of their weights.
using QuantizedLayers = std::map<std::string, QuantizedLayer>;

// Makes each quantized layer one tensor of codes, under its weight's name and where its codes were.
// Drops the scales of activations, and the quantization from the config. An array that is missing
// or does not fit is named.
absl::StatusOr<QuantizedLayers> GatherLayers(files::Model& model);

}  // namespace quantwire::models
