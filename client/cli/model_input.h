// A Hugging Face model's folder as a command reads it, be it quantized or not.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "client/cli/commands.h"
#include "client/files/model_folder.h"
#include "client/files/rearranged.h"
#include "client/models/quantized_model.h"

namespace quantwire::cli {

struct ModelInput {
  // A quantized layer is then one tensor of codes.
  static absl::StatusOr<ModelInput> Open(const std::filesystem::path& folder);

  // A quantized layer as its publisher's dequantizer gives it; any other tensor as it is. It stays
  // codes where rounding those to `dtype` gives the same as rounding its values.
  absl::StatusOr<files::StoredTensor> ForCast(const files::StoredTensor& tensor,
                                              const std::string& dtype,
                                              const Service& service) const;

  // Makes the config say that the model is of that type.
  void SetType(const std::string& dtype);

  files::Model model;
  // Empty for a model that is not quantized.
  models::QuantizedLayers layers{};
  // Of the tensors, as they are stored.
  int64_t bytes = 0;
};

// The type that a model's config names, or else nothing.
std::string TypeIn(const files::Json& config);

// Beside the output, or without one in the system's folder for temporary files.
files::Scratch ScratchFor(const Flags& flags);

}  // namespace quantwire::cli
