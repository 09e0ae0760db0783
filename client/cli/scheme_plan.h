// The steps that give a model's folder a scheme.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/cli/model_input.h"
#include "client/models/checkpoint_plan.h"

namespace quantwire::cli {

// A model as a scheme takes it: of plain values, and with its experts as layers.
struct SchemeInput {
  static absl::StatusOr<SchemeInput> Open(const Flags& flags, const Service& service);

  ModelInput input;
  models::Checkpoint checkpoint;
};

absl::StatusOr<models::Scheme> FindScheme(const std::string& name,
                                          std::optional<int64_t> block_size);

// By the names of the weights.
using TensorScales = std::map<std::string, float>;

// Reads each weight that needs one, with `track` around its bytes.
absl::StatusOr<TensorScales> FindTensorScales(const files::Model& model,
                                              const models::CheckpointPlan& layers,
                                              const Service& service,
                                              const std::function<Source(const Source&)>& track);

// A plan for each shard. Without `scales` it has the right sizes, but is not to be run.
std::vector<files::Plan> PlanShards(const files::Model& model, const models::Scheme& scheme,
                                    const models::CheckpointPlan& layers,
                                    const TensorScales& scales);

}  // namespace quantwire::cli
