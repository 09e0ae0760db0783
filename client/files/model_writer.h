// Writes a Hugging Face model's folder.

#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "client/files/model_folder.h"
#include "client/files/runner.h"

namespace quantwire::files {

// Makes `folder` one of `outputs`. With --force, files of other names than ours stay, except
// weights that a loader could take for ours.
absl::Status PrepareFolder(const Model& input, const std::string& folder, Outputs& outputs);

// Gives that folder the config, a shard for each of `plans` under the name of the input's, their
// index and the input's companions.
absl::Status WriteModel(const Model& input, const Json& config, const std::vector<Plan>& plans,
                        const std::filesystem::path& folder, Outputs& outputs, Runner& runner);

// What the step's arrays take there.
int64_t BytesInModel(const Step& step);

}  // namespace quantwire::files
