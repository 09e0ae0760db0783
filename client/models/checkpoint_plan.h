// Decides, before any byte is written, what becomes of each tensor of a Hugging Face checkpoint.
//
//   ASSIGN_OR_RETURN(const Scheme scheme, Scheme::Find("w4a16", 64));
//   ASSIGN_OR_RETURN(const CheckpointPlan plan, PlanCheckpoint(checkpoint, scheme));
//   // Convert plan.quantized with scheme.layout(), copy the rest, and save plan.config.

#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/models/schemes.h"
#include "client/models/tensor_info.h"

namespace quantwire::models {

struct Checkpoint {
  struct Entry {
    TensorInfo tensor;
    // Why the user's patterns leave it out, if they do.
    std::optional<std::string> excluded{};
  };

  // What to call it in a message.
  std::string label{};
  nlohmann::json config{};
  std::vector<Entry> entries{};
  // Whether --include chose the tensors, which then need not be in the language model.
  bool chosen = false;
  // The patterns of --skip.
  std::vector<std::string> skip{};
  // For the line that loads the output: the type that the config names, whether this is a model of
  // sentence-transformers, and the output's path.
  std::string dtype{};
  bool sentences = false;
  std::string output{};
};

struct CheckpointPlan {
  struct LeftAlone {
    std::string name;
    // Reads on from the name, as "is an embedding".
    std::string reason;
  };

  // The names of the weights to quantize.
  std::set<std::string> quantized;
  std::vector<LeftAlone> left_alone;
  // For a scheme with a scale for each tensor: the sets of them that share one.
  std::vector<std::vector<std::string>> sharing_scales;
  // The output's config.json.
  nlohmann::json config;
  // Why an inference engine may fail on the output.
  std::vector<std::string> warnings;
};

absl::StatusOr<CheckpointPlan> PlanCheckpoint(const Checkpoint& checkpoint, const Scheme& scheme);

}  // namespace quantwire::models
