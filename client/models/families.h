// The families of models that were seen to run in transformers, in which schemes, and how loaded.

#pragma once

#include <optional>
#include <string>

#include "client/models/layers.h"
#include "client/models/schemes.h"

namespace quantwire::models {

struct Loading {
  Architecture architecture;
  // The folder of the quantized model.
  std::string path;
  // The float type that it is loaded in by default.
  std::string dtype;
  // Whether it is a model of sentence-transformers.
  bool sentences = false;
  // Whether any expert is quantized.
  bool experts = false;
};

// Nothing if such a model was seen to run, loaded as any other.
std::optional<std::string> LoadingWarning(const Loading& loading, const Scheme& scheme);

}  // namespace quantwire::models
