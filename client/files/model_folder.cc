#include "client/files/model_folder.h"

#include <algorithm>
#include <map>
#include <set>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/files/json.h"
#include "client/files/mistaken.h"
#include "client/files/safetensors_tensors.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFolderDepth = 8;

template <class... Words>
absl::Status InvalidPath(const fs::path& path, const Words&... cause) {
  return absl::InvalidArgumentError(absl::StrCat(path.string(), " ", cause...));
}

// A link whose target is missing counts, so that opening it can say so.
bool IsListed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

absl::Status WhyNoWeights(const fs::path& folder) {
  if (IsListed(folder / "pytorch_model.bin") || IsListed(folder / "pytorch_model.bin.index.json")) {
    return InvalidPath(folder, "has its weights only as pickles (pytorch_model.bin); load the ",
                       "model in transformers and save it again with save_pretrained");
  }
  if (IsListed(folder / "snapshots")) {
    return InvalidPath(folder, "is a whole cache entry; name one of the folders in snapshots/");
  }
  return InvalidPath(folder, "has neither ", kSingleShardName, " nor ", kIndexName);
}

// The tensors that the index puts in each shard.
absl::StatusOr<std::map<std::string, std::vector<std::string>>> ReadIndex(const fs::path& path) {
  ASSIGN_OR_RETURN(const Json index, LoadObject(path));
  const Json& map = Member(index, "weight_map");
  if (!map.is_object() || map.empty() || !std::ranges::all_of(map, &Json::is_string)) {
    return InvalidPath(path, "needs a \"weight_map\" from tensors to the names of their files");
  }
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& [tensor, file] : map.get_ref<const Json::object_t&>()) {
    const auto& given = file.get_ref<const std::string&>();
    const fs::path name = fs::path(given).lexically_normal();
    if (name.is_absolute() || absl::StartsWith(name.string(), "../")) {
      return InvalidPath(path, "names the shard \"", given, "\", which is outside the folder");
    }
    if (name.has_parent_path() || name.extension() != ".safetensors" ||
        absl::StrContains(given, '\0')) {
      return InvalidPath(path, "names the shard \"", given,
                         "\", but a shard must be a .safetensors file beside it");
    }
    shards[name].push_back(tensor);
  }
  return shards;
}

bool HoldsWeights(const fs::path& file) {
  constexpr const char* kEndings[] = {".safetensors", ".index.json", ".bin",   ".pt",   ".pth",
                                      ".ckpt",        ".h5",         ".ot",    ".gguf", ".onnx",
                                      ".onnx_data",   ".msgpack",    ".tflite"};
  return std::ranges::any_of(kEndings,
                             [&](const char* end) { return absl::EndsWith(file.string(), end); });
}

// Only weights and a tokenizer's files matter: a picture may as well stay a pointer.
absl::Status CheckFetched(const fs::path& path) {
  ASSIGN_OR_RETURN(const auto file, File::Open(path));
  const std::string ending = Ending(path);
  if (ending != ".json" && ending != ".model" && ending != ".txt" && !HoldsWeights(path)) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  if (absl::StartsWith(start, kLfsPointerStart)) return file->Invalid(*Mistaken(start));
  return absl::OkStatus();
}

// The folders from which sentence-transformers loads the modules that follow the model, such as
// 2_Dense.
absl::StatusOr<std::set<fs::path>> ModuleFolders(const fs::path& list) {
  std::set<fs::path> folders;
  if (!IsListed(list)) return folders;
  ASSIGN_OR_RETURN(const Json modules, LoadSettings(list));
  if (!modules.is_array()) return InvalidPath(list, "is not a list of modules");
  for (const Json& module : modules) {
    const Json& path = Member(module, "path");
    if (path.is_string())
      folders.insert((fs::path(path.get<std::string>()) / "").lexically_normal());
  }
  return folders;
}

absl::StatusOr<OtherFiles> ListBelow(const fs::path& root, const std::set<fs::path>& modules,
                                     const fs::path& inner, int depth, bool in_module) {
  const fs::path folder = root / inner;
  if (depth > kMaxFolderDepth) {
    return InvalidPath(folder, "lies past the limit of ", kMaxFolderDepth, " nested folders");
  }
  std::set<fs::path> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.insert(entry->path().filename());
  }
  if (error) return absl::UnknownError("cannot list " + folder.string() + ": " + error.message());

  OtherFiles files;
  for (const fs::path& name : names) {
    const fs::path path = inner / name;
    if (name.string().front() == '.' || path == kConfigName) continue;
    if (!fs::is_directory(root / path, error)) {
      (HoldsWeights(name) && !in_module ? files.weights : files.companions).push_back(path);
      continue;
    }
    const bool is_module = in_module || modules.contains(path / "");
    ASSIGN_OR_RETURN(const OtherFiles below, ListBelow(root, modules, path, depth + 1, is_module));
    if (below.weights.empty()) {
      std::ranges::copy(below.companions, std::back_inserter(files.companions));
    } else {
      files.weights.push_back(path / "");
    }
  }
  return files;
}

absl::StatusOr<OtherFiles> ListOtherFiles(const fs::path& folder) {
  const absl::StatusOr<std::set<fs::path>> modules = ModuleFolders(folder / kModulesName);
  ASSIGN_OR_RETURN(OtherFiles files, ListBelow(folder, modules.value_or(std::set<fs::path>()), "",
                                               /*depth=*/0, /*in_module=*/false));
  if (!modules.ok()) {
    files.warning = absl::StrCat(modules.status().message(),
                                 "; so the weights of its modules, if it has any, are not copied");
  }
  for (const fs::path& path : files.companions) RETURN_IF_ERROR(CheckFetched(folder / path));
  return files;
}

}  // namespace

absl::StatusOr<std::vector<Shard>> OpenShards(const fs::path& folder) {
  std::map<std::string, std::vector<std::string>> index;
  if (IsListed(folder / kSingleShardName)) {
    index[kSingleShardName];
  } else if (IsListed(folder / kIndexName)) {
    ASSIGN_OR_RETURN(index, ReadIndex(folder / kIndexName));
  } else {
    return WhyNoWeights(folder);
  }

  std::vector<Shard> shards;
  std::map<std::string, std::string> homes;
  for (const auto& [name, promised] : index) {
    const fs::path path = folder / name;
    if (!IsListed(path)) return InvalidPath(path, "is missing, but the index names it as a shard");
    ASSIGN_OR_RETURN(const auto opened, File::Open(path));
    ASSIGN_OR_RETURN(TensorFile file, kSafetensors.read(opened, {}));
    for (const StoredTensor& tensor : file.tensors) {
      const auto [home, fresh] = homes.emplace(tensor.array.name, name);
      if (!fresh) return InvalidPath(tensor.label, "is in ", home->second, " too");
    }
    for (const std::string& tensor : promised) {
      if (const auto home = homes.find(tensor); home == homes.end() || home->second != name) {
        return InvalidPath(path, "lacks \"", tensor, "\", which the index puts there");
      }
    }
    shards.push_back({name, std::move(file)});
  }
  return shards;
}

absl::StatusOr<Model> OpenModel(const fs::path& folder) {
  RETURN_IF_ERROR(CheckNotHubName(folder, /*folder=*/true));
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    return InvalidPath(folder, "is not a folder; --scheme takes that of a model, with its ",
                       kConfigName);
  }
  ASSIGN_OR_RETURN(std::vector<Shard> shards, OpenShards(folder));
  ASSIGN_OR_RETURN(Json config, LoadObject(folder / kConfigName));
  ASSIGN_OR_RETURN(OtherFiles others, ListOtherFiles(folder));
  return Model{folder, std::move(config), std::move(shards), std::move(others)};
}

std::map<std::string, const StoredTensor*> TensorsOf(const Model& model) {
  std::map<std::string, const StoredTensor*> tensors;
  for (const Shard& shard : model.shards) {
    for (const StoredTensor& tensor : shard.file.tensors) tensors[tensor.array.name] = &tensor;
  }
  return tensors;
}

absl::Status CheckNotHubName(const std::string& path, bool folder) {
  const auto in_name = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-_./", c);
  };
  const auto slashes = std::ranges::count(path, '/');
  const std::string ending = Ending(path);
  if (path.empty() || !absl::ascii_isalnum(path.front()) || path.back() == '/' ||
      !std::ranges::all_of(path, in_name) || slashes > 1 || (slashes == 0 && !folder) ||
      IsListed(path.substr(0, path.find('/'))) || HoldsWeights(path) || ending == ".npy" ||
      ending == ".json") {
    return absl::OkStatus();
  }
  return InvalidPath(path,
                     "does not exist, and quantwire downloads nothing; for a model on Hugging ",
                     "Face, `hf download ", path, "` fetches it and prints its folder");
}

std::vector<fs::path> FilesOf(const Model& model) {
  std::vector<fs::path> files = {model.folder / kConfigName};
  for (const auto* list : {&model.others.companions, &model.others.weights}) {
    for (const fs::path& path : *list) files.push_back(model.folder / path);
  }
  return files;
}

std::vector<std::string> RawCodesIn(const TensorFile& file) {
  if (file.container != &kSafetensors) return {};
  // A layer's scales may be in another shard.
  const fs::path& path = file.path;
  std::error_code ignored;
  const auto config =
      LoadObject((fs::is_directory(path, ignored) ? path : path.parent_path()) / kConfigName);
  const bool declared = config.ok() && !Member(*config, "quantization_config").is_null();
  // A layer's name, with its dot, and the part of it that this tensor is.
  const auto split = [](const std::string& name) {
    const size_t part = name.rfind('.') + 1;
    return std::pair(name.substr(0, part), name.substr(part));
  };
  // As compressed-tensors, DeepSeek, GPTQ and AWQ, ComfyUI, MLX and bitsandbytes name them.
  const std::set<std::string> scales = {
      "weight_scale", "weight_scale_inv", "scale_weight", "scales", "SCB", "absmax"};
  std::set<std::string> scaled;
  for (const StoredTensor& tensor : file.tensors) {
    const auto [layer, part] = split(tensor.array.name);
    if (scales.contains(part)) scaled.insert(layer);
  }
  std::set<std::string> quantized;
  for (const StoredTensor& tensor : file.tensors) {
    const auto [layer, part] = split(tensor.array.name);
    if (ContentOf(tensor) == Content::kUnknown && absl::StrContains(part, "weight") &&
        (declared || scaled.contains(layer) || scaled.contains(tensor.array.name + "."))) {
      quantized.insert(layer);
    }
  }
  std::vector<std::string> names;
  for (const StoredTensor& tensor : file.tensors) {
    const auto [layer, part] = split(tensor.array.name);
    if (quantized.contains(layer) && part != "bias" && !tensor.description) {
      names.push_back(tensor.array.name);
    }
  }
  return names;
}

}  // namespace quantwire::files
