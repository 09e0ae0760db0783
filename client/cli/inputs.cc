#include "client/cli/inputs.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <system_error>
#include <type_traits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files/json.h"
#include "client/cli/files/json_forms.h"
#include "client/cli/files/model_folder.h"
#include "client/cli/warnings.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;

// A name with brackets in it still matches itself.
bool Matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

absl::StatusOr<TensorFile> OpenFileOrFolder(const fs::path& path, const Flags& flags) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    const fs::path scratch = flags.output.empty() ? fs::temp_directory_path(ignored) / "quantwire"
                                                  : fs::path(flags.output);
    return OpenTensorFile(path, scratch, flags.stop);
  }
  ASSIGN_OR_RETURN(std::vector<Shard> shards, OpenShards(path));
  TensorFile all;
  for (Shard& shard : shards)
    std::ranges::move(shard.file.tensors, std::back_inserter(all.tensors));
  return all;
}

}  // namespace

absl::StatusOr<TensorFile> OpenInput(const fs::path& path, const Flags& flags) {
  ASSIGN_OR_RETURN(TensorFile file, OpenFileOrFolder(path, flags));
  if (!flags.from.empty()) {
    if (file.format != Format::kNpy) {
      return absl::InvalidArgumentError(path.string() + " names its own types; --from is for .npy");
    }
    std::optional<EncodingFile>& description = file.tensors[0].description;
    if (!description) description.emplace();
    description->encoding.dtype = flags.from;
  }
  std::vector<std::string> names;
  names.reserve(file.tensors.size());
  for (const StoredTensor& tensor : file.tensors) names.push_back(tensor.array.name);
  RETURN_IF_ERROR(CheckPatterns(flags, names));
  return file;
}

absl::Status CheckNotFromCheckpoint(const fs::path& path, const Flags& flags,
                                    const TensorFile& file) {
  if (!flags.include.empty() || file.format != Format::kSafetensors) return absl::OkStatus();
  for (const StoredTensor& tensor : file.tensors) {
    for (const char* ending : {".weight_scale", ".weight_scale_inv", ".qweight"}) {
      if (!absl::EndsWith(tensor.array.name, ending)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          path.string(), " is from a model that is already quantized, as \"", tensor.array.name,
          "\" shows; load it in transformers, or choose tensors that are not quantized with "
          "--include"));
    }
  }
  return absl::OkStatus();
}

std::vector<std::string> WarnOfRawCodes(const fs::path& path, const Flags& flags,
                                        const TensorFile& file) {
  if (file.format != Format::kSafetensors) return {};
  // A layer's scales may be in another shard.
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
  TensorWarnings found;
  for (const StoredTensor& tensor : file.tensors) {
    const auto [layer, part] = split(tensor.array.name);
    const bool raw = quantized.contains(layer) && part != "bias" && !tensor.description;
    if (!raw || Excluded(flags, tensor.array.name)) continue;
    found.Add(
        tensor.array.name,
        "the codes and scales of a quantized checkpoint are taken as the raw numbers that they "
        "are, not as the weights that they stand for; for those, load the model in transformers");
  }
  std::vector<std::string> warnings;
  found.AppendTo(warnings);
  return warnings;
}

absl::Status CheckPatterns(const Flags& flags, const std::vector<std::string>& names) {
  for (const auto& [flag, patterns] :
       {std::pair("--include", flags.include), {"--skip", flags.skip}}) {
    for (const std::string& pattern : patterns) {
      const auto matches = [&](const std::string& name) { return Matches(pattern, name); };
      if (std::ranges::any_of(names, matches)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          flag, " \"", pattern, "\" matches no tensor; a pattern covers a whole name, with * for ",
          "any text, and `quantwire inspect` lists the names"));
    }
  }
  return absl::OkStatus();
}

std::optional<std::string> Excluded(const Flags& flags, const std::string& name) {
  const auto matches = [&](const std::string& pattern) { return Matches(pattern, name); };
  if (std::ranges::any_of(flags.skip, matches)) return "matches --skip";
  if (flags.include.empty() || std::ranges::any_of(flags.include, matches)) return std::nullopt;
  return "matches no --include";
}

const std::string& TypeOf(const StoredTensor& tensor) {
  return tensor.description ? tensor.description->encoding.dtype : tensor.array.dtype;
}

Content ContentOf(const StoredTensor& tensor) {
  if (IsWideFloat(TypeOf(tensor))) return Content::kValues;
  if (!tensor.description) return Content::kUnknown;
  const Encoding& encoding = tensor.description->encoding;
  // An empty tensor may have groups and no scale.
  const bool scaled = !encoding.scale.empty() || !tensor.parameters.empty() || encoding.axis ||
                      !encoding.block_shape.empty();
  return absl::StartsWith(encoding.dtype, "float") && !scaled ? Content::kValues : Content::kCodes;
}

std::optional<std::string> LacksAxis(const Shape& shape, const Encoding& encoding) {
  const int64_t rank = std::ssize(shape);
  if (encoding.axis && (*encoding.axis >= rank || *encoding.axis < -rank)) {
    return absl::StrCat("has no axis ", *encoding.axis);
  }
  if (encoding.block_shape.empty() || std::ssize(encoding.block_shape) == rank) return std::nullopt;
  return absl::StrCat("does not have the ", encoding.block_shape.size(), " axes of block_shape");
}

absl::StatusOr<EncodingFile> EncodingFromFlags(const Flags& flags, EncodingFile otherwise) {
  EncodingFile file = std::move(otherwise);
  if (!flags.encoding_file.empty()) {
    ASSIGN_OR_RETURN(file, LoadForm<EncodingFile>(flags.encoding_file));
  }
  const auto replace = [](const char*, auto& field, const auto& flag) {
    if (flag != std::remove_cvref_t<decltype(flag)>{}) field = flag;
  };
  const auto replace_all = [&](auto... fields) {
    (replace("", file.encoding.*fields, flags.encoding.*fields), ...);
  };
  replace_all(&Encoding::profile, &Encoding::axis, &Encoding::block_size, &Encoding::block_shape,
              &Encoding::clamp, &Encoding::symmetric, &Encoding::saturate, &Encoding::scale_dtype);
  ForEachParameter(replace, file.encoding, flags.encoding);
  return file;
}

std::string AsFlags(const Encoding& encoding) {
  std::string flags;
  const auto add = [&](const auto&... words) {
    absl::StrAppend(&flags, flags.empty() ? "--" : " --", words...);
  };
  if (!encoding.dtype.empty()) add("to ", encoding.dtype);
  if (!encoding.profile.empty()) add("profile ", encoding.profile);
  if (encoding.axis) add("axis ", *encoding.axis);
  if (encoding.block_size) add("block-size ", *encoding.block_size);
  if (!encoding.block_shape.empty()) add("block-shape ", absl::StrJoin(encoding.block_shape, ","));
  if (!encoding.scale_dtype.empty()) add("scale-dtype ", encoding.scale_dtype);
  if (encoding.clamp) add("clamp ", encoding.clamp->low, ",", encoding.clamp->high);
  if (encoding.symmetric) add(*encoding.symmetric ? "" : "no-", "symmetric");
  return flags;
}

}  // namespace quantwire::cli
