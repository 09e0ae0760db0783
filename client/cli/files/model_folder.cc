#include "client/cli/files/model_folder.h"

#include <algorithm>
#include <map>
#include <set>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/json.h"
#include "client/cli/files/mistaken.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFolderDepth = 8;
constexpr char kModulesName[] = "modules.json";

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
  ASSIGN_OR_RETURN(const std::string start, file->ReadText(0, std::min<int64_t>(file->size(), 32)));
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
    ASSIGN_OR_RETURN(TensorFile file, OpenSafetensors(path));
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

}  // namespace quantwire::cli
