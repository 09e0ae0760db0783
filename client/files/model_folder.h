// A Hugging Face model's folder, which may be one of symbolic links into a cache.

#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/container.h"
#include "client/files/json.h"

namespace quantwire::files {

inline constexpr char kConfigName[] = "config.json";
inline constexpr char kIndexName[] = "model.safetensors.index.json";
inline constexpr char kSingleShardName[] = "model.safetensors";
inline constexpr char kModulesName[] = "modules.json";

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

struct Model {
  std::filesystem::path folder;
  Json config;
  std::vector<Shard> shards;
  // All but the config and what is hidden.
  OtherFiles others;
};

absl::StatusOr<Model> OpenModel(const std::filesystem::path& folder);

std::map<std::string, const StoredTensor*> TensorsOf(const Model& model);

// Refuses what looks like the name of a model on Hugging Face and is no path, with the command that
// fetches it. A name of one word counts only where the path must be a `folder`.
absl::Status CheckNotHubName(const std::string& path, bool folder);

// The files that are read, which must not be replaced through a link.
std::vector<std::filesystem::path> FilesOf(const Model& model);

// The names of the codes and the scales of a quantized checkpoint, in a shard or in all of them.
std::vector<std::string> RawCodesIn(const TensorFile& file);

}  // namespace quantwire::files
