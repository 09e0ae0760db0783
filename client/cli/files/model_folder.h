// A Hugging Face model's folder, which may be one of symbolic links into a cache.

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/tensor_file.h"

namespace quantwire::cli {

inline constexpr char kConfigName[] = "config.json";
inline constexpr char kIndexName[] = "model.safetensors.index.json";
inline constexpr char kSingleShardName[] = "model.safetensors";

struct Shard {
  std::string name;
  TensorFile file;
};

// The files of the model's weights, chosen as transformers chooses them.
absl::StatusOr<std::vector<Shard>> OpenShards(const std::filesystem::path& folder);

// Paths are relative to the folder.
struct OtherFiles {
  // The tokenizer's files and the like, and the modules of a sentence-transformers model.
  std::vector<std::filesystem::path> companions;
  // Files of weights, in any format, and folders that hold some.
  std::vector<std::filesystem::path> weights;
  // Set if the list of modules cannot be read.
  std::optional<std::string> warning;
};

// All but the config and what is hidden.
absl::StatusOr<OtherFiles> ListOtherFiles(const std::filesystem::path& folder);

}  // namespace quantwire::cli
