// Quantized tensors in a safetensors file. The codes keep the tensor's NAME, each parameter array
// is one of its own, such as "NAME:scale", and the rest of the encoding is the text of an encoding
// file, in the metadata under "quantwire:NAME".

#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "client/cli/files/safetensors.h"
#include "client/cli/files/tensor_file.h"

namespace quantwire::cli {

// Puts the arrays of the file at `path` together as tensors.
absl::StatusOr<TensorFile> GatherTensors(const std::string& path, Safetensors contents);

struct PlannedTensor {
  const StoredTensor* tensor = nullptr;
  // What it will be converted to; null if it is kept.
  const Encoding* target = nullptr;
};

// Writes those tensors to `file`.
absl::StatusOr<std::unique_ptr<TensorWriter>> WriteSafetensors(
    File& file, const std::vector<PlannedTensor>& plan, Metadata metadata,
    const std::stop_token& stop);

}  // namespace quantwire::cli
