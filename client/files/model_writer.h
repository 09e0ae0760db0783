// Writes a Hugging Face model's folder.

#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "client/files/model_folder.h"
#include "client/files/runner.h"

namespace quantwire::files {

// Gives `folder` the config, a shard for each of `plans` under the name of the input's, their index
// and the input's companions. Returns the bytes of the tensors.
absl::StatusOr<int64_t> WriteModel(const Model& input, const Json& config,
                                   const std::vector<Plan>& plans,
                                   const std::filesystem::path& folder, Outputs& outputs,
                                   Runner& runner);

}  // namespace quantwire::files
