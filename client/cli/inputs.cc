#include "client/cli/inputs.h"

#include <fnmatch.h>

#include <algorithm>
#include <system_error>
#include <type_traits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/suggest.h"
#include "client/cli/warnings.h"
#include "client/files/json_forms.h"
#include "client/files/model_folder.h"
#include "client/files/pipe.h"
#include "client/files/raw.h"
#include "client/files/safetensors_tensors.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;

// A name with brackets in it still matches itself.
bool Matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// Temporary files go beside the output, or without one to the system's folder for them.
fs::path ScratchPath(const Flags& flags) {
  if (!flags.output.empty() && flags.output != files::kStandardStream) return flags.output;
  std::error_code ignored;
  return fs::temp_directory_path(ignored) / "quantwire";
}

absl::StatusOr<files::TensorFile> OpenFileOrFolder(const fs::path& path, const Flags& flags,
                                                   const fs::path& encoding) {
  const files::ReadOptions options{ScratchPath(flags), flags.stop, flags.from, flags.shape,
                                   encoding};
  const bool raw = files::IsSaidToBeRaw(path, options);
  if (raw && !flags.from.empty()) RETURN_IF_ERROR(CheckName("type", flags.from, TypeNames()));
  if (std::error_code ignored; raw || !fs::is_directory(path, ignored)) {
    RETURN_IF_ERROR(files::CheckNotHubName(path, /*folder=*/false));
    return files::OpenTensorFile(path, options);
  }
  ASSIGN_OR_RETURN(std::vector<files::Shard> shards, files::OpenShards(path));
  files::TensorFile all{&files::kSafetensors, path};
  for (files::Shard& shard : shards)
    std::ranges::move(shard.file.tensors, std::back_inserter(all.tensors));
  return all;
}

}  // namespace

bool IsJsonName(const fs::path& path) { return files::Ending(path) == ".json"; }

absl::Status AllowRereading(const Flags& flags, files::StoredTensor& tensor) {
  ASSIGN_OR_RETURN(tensor.array.data, files::Spooled(tensor.array.data, ScratchPath(flags)));
  return absl::OkStatus();
}

absl::StatusOr<files::TensorFile> OpenTensors(const fs::path& path, const Flags& flags,
                                              const fs::path& encoding) {
  ASSIGN_OR_RETURN(files::TensorFile file, OpenFileOrFolder(path, flags, encoding));
  if (file.container == &files::kRaw) {
    // A call to a server may have to be made again.
    if (!flags.service.server.empty()) RETURN_IF_ERROR(AllowRereading(flags, file.tensors[0]));
  } else if (!flags.from.empty()) {
    if (!file.container->one_tensor) {
      return absl::InvalidArgumentError(path.string() +
                                        " names its own types; --from is for .npy and raw bytes");
    }
    std::optional<EncodingFile>& description = file.tensors[0].description;
    if (!description) description.emplace();
    description->encoding.dtype = flags.from;
  }
  return file;
}

absl::StatusOr<files::TensorFile> OpenInput(const fs::path& path, const Flags& flags,
                                            const fs::path& encoding) {
  ASSIGN_OR_RETURN(files::TensorFile file, OpenTensors(path, flags, encoding));
  std::vector<std::string> names;
  names.reserve(file.tensors.size());
  for (const files::StoredTensor& tensor : file.tensors) names.push_back(tensor.array.name);
  RETURN_IF_ERROR(CheckPatterns(flags, names));
  return file;
}

absl::Status CheckNotFromCheckpoint(const Flags& flags, const files::TensorFile& file) {
  if (!flags.include.empty() || file.container != &files::kSafetensors) return absl::OkStatus();
  for (const files::StoredTensor& tensor : file.tensors) {
    for (const char* ending : {".weight_scale", ".weight_scale_inv", ".qweight"}) {
      if (!absl::EndsWith(tensor.array.name, ending)) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(file.path.string(), " is from a model that is already quantized, as \"",
                       tensor.array.name,
                       "\" shows; dequantize reads its folder, if config.json says how. Or choose "
                       "tensors that are not quantized with "
                       "--include"));
    }
  }
  return absl::OkStatus();
}

std::vector<std::string> WarnOfRawCodes(const Flags& flags, const files::TensorFile& file) {
  TensorWarnings found;
  for (const std::string& name : files::RawCodesIn(file)) {
    if (Excluded(flags, name)) continue;
    found.Add(
        name,
        "the codes and scales of a quantized checkpoint are taken as the raw numbers that they "
        "are, not as the weights that they stand for; for those, dequantize the folder");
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

bool NeedsChoosing(const Flags& flags, const files::TensorFile& file) {
  return file.tensors.size() > 1 && flags.include.empty();
}

bool HoldsPixels(const Flags& flags, const files::TensorFile& file,
                 const files::StoredTensor& tensor) {
  const std::string& dtype = TypeOf(tensor);
  const bool bare =
      tensor.parameters.empty() &&
      (!tensor.description || tensor.description->encoding == Encoding{.dtype = dtype});
  return flags.normalization != Normalization{} && !NeedsChoosing(flags, file) && bare &&
         absl::StrContains(dtype, "int");
}

absl::StatusOr<EncodingFile> EncodingFromFlags(const Flags& flags, EncodingFile otherwise) {
  EncodingFile file = std::move(otherwise);
  if (!flags.encoding_file.empty()) {
    ASSIGN_OR_RETURN(file, files::LoadForm<EncodingFile>(flags.encoding_file));
  }
  const auto replace = [](const char*, auto& field, const auto& flag) {
    if (flag != std::remove_cvref_t<decltype(flag)>{}) field = flag;
  };
  const auto replace_all = [&](auto... fields) {
    (replace("", file.encoding.*fields, flags.encoding.*fields), ...);
  };
  replace_all(&Encoding::profile, &Encoding::axis, &Encoding::block_size, &Encoding::block_shape,
              &Encoding::clamp, &Encoding::symmetric, &Encoding::saturate, &Encoding::scale_dtype);
  files::ForEachParameter(replace, file.encoding, flags.encoding);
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
