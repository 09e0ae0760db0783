#include "client/cli/model_input.h"

#include "client/files/converted.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

// transformers 5 has the first, and its earlier releases the second.
constexpr const char* kTypeKeys[] = {"dtype", "torch_dtype"};

// The configs of a model's parts name types too.
void ReplaceTypes(files::Json& config, const std::string& dtype) {
  for (const char* key : kTypeKeys) {
    const files::Json& named = files::Member(config, key);
    if (named.is_string() && files::IsWideFloat(named)) config[key] = dtype;
  }
  for (files::Json& member : config) {
    if (member.is_object()) ReplaceTypes(member, dtype);
  }
}

}  // namespace

absl::StatusOr<ModelInput> ModelInput::Open(const std::filesystem::path& folder) {
  ModelInput input;
  ASSIGN_OR_RETURN(input.model, files::OpenModel(folder));
  for (const files::Shard& shard : input.model.shards) {
    input.bytes += DataSize(shard.file);
    for (const files::StoredTensor& tensor : shard.file.tensors) {
      if (ContentOf(tensor) != files::Content::kCodes) continue;
      return absl::InvalidArgumentError(tensor.label + " is already quantized, to " +
                                        TypeOf(tensor) + "; dequantize that file first");
    }
  }
  if (models::IsQuantized(input.model.config)) {
    ASSIGN_OR_RETURN(input.layers, models::GatherLayers(input.model));
  }
  return input;
}

absl::StatusOr<files::StoredTensor> ModelInput::ForCast(const files::StoredTensor& tensor,
                                                        const std::string& dtype,
                                                        const Service& service) const {
  const auto layer = layers.find(tensor.array.name);
  if (layer == layers.end()) return tensor;
  const std::string& own = layer->second.value_type;
  if (own == dtype || own == "float32") return tensor;
  return Converted(tensor, own, service.client, service.Bounded(ConvertOptions{}));
}

void ModelInput::SetType(const std::string& dtype) {
  ReplaceTypes(model.config, dtype);
  if (TypeIn(model.config).empty()) model.config[kTypeKeys[0]] = dtype;
}

std::string TypeIn(const files::Json& config) {
  for (const char* key : kTypeKeys) {
    if (files::Member(config, key).is_string()) return config[key];
  }
  return "";
}

files::Scratch ScratchFor(const Flags& flags) {
  std::error_code ignored;
  const std::filesystem::path folder = flags.output.empty()
                                           ? std::filesystem::temp_directory_path(ignored)
                                           : std::filesystem::path(flags.output);
  return {folder / "scratch", flags.stop};
}

}  // namespace quantwire::cli
