// `quantwire quantize MODEL_DIR OUT_DIR --scheme`.

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/files/json.h"
#include "client/cli/files/model_folder.h"
#include "client/cli/files/outputs.h"
#include "client/cli/files/parameter_arrays.h"
#include "client/cli/files/safetensors.h"
#include "client/cli/files/sources.h"
#include "client/cli/inputs.h"
#include "client/cli/progress.h"
#include "client/cli/suggest.h"
#include "client/cli/summary.h"
#include "client/models/checkpoint_plan.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;
using models::CheckpointPlan;
using models::Scheme;

struct Model {
  fs::path folder;
  Json config;
  std::vector<Shard> shards;
  OtherFiles others;
};

absl::StatusOr<Model> OpenModel(const fs::path& folder) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    return absl::InvalidArgumentError(
        absl::StrCat(folder.string(), " is not a folder; --scheme takes that of a model, with its ",
                     kConfigName, fs::exists(folder, ignored) ? "" : ", and downloads nothing"));
  }
  ASSIGN_OR_RETURN(std::vector<Shard> shards, OpenShards(folder));
  ASSIGN_OR_RETURN(Json config, LoadObject(folder / kConfigName));
  ASSIGN_OR_RETURN(OtherFiles others, ListOtherFiles(folder));
  return Model{folder, std::move(config), std::move(shards), std::move(others)};
}

models::TensorInfo InfoOf(const StoredArray& array) {
  return {array.name, array.dtype, array.shape};
}

absl::StatusOr<CheckpointPlan> PlanLayers(const Flags& flags, const Scheme& scheme,
                                          const Model& model) {
  models::Checkpoint checkpoint{.label = model.folder,
                                .config = model.config,
                                .chosen = !flags.include.empty(),
                                .skip = flags.skip};
  std::vector<std::string> names;
  for (const Shard& shard : model.shards) {
    for (const StoredTensor& tensor : shard.file.tensors) {
      if (ContentOf(tensor) == Content::kCodes) {
        return absl::InvalidArgumentError(tensor.label + " is already quantized, to " +
                                          TypeOf(tensor));
      }
      const std::string& name = names.emplace_back(tensor.array.name);
      checkpoint.entries.push_back(
          {{name, TypeOf(tensor), tensor.array.shape, tensor.label}, Excluded(flags, name)});
    }
  }
  RETURN_IF_ERROR(CheckPatterns(flags, names));
  return models::PlanCheckpoint(checkpoint, scheme);
}

// The files that the command reads, which it must not replace through a link.
std::vector<fs::path> FilesOf(const Model& model) {
  std::vector<fs::path> files = {model.folder / kConfigName};
  for (const auto* list : {&model.others.companions, &model.others.weights}) {
    for (const fs::path& path : *list) files.push_back(model.folder / path);
  }
  return files;
}

// With --force, files of other names stay, except weights that a loader could take for ours.
absl::Status PrepareFolder(const Flags& flags, const Model& model, Outputs& outputs) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(fs::absolute(flags.output, error), error);
  const fs::path from_input = folder.lexically_relative(fs::canonical(model.folder, error));
  if (!from_input.empty() && *from_input.begin() != "..") {
    return absl::InvalidArgumentError(flags.output +
                                      " is the input or lies in it; write elsewhere");
  }
  RETURN_IF_ERROR(outputs.AddFolder(flags.output));
  for (fs::directory_iterator entry(flags.output, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.front() == '.') continue;
    if (!flags.force) {
      return absl::AlreadyExistsError(flags.output +
                                      " exists and has files; --force replaces them");
    }
    if (name == kIndexName ||
        (absl::StartsWith(name, "model") && absl::EndsWith(name, ".safetensors"))) {
      RETURN_IF_ERROR(outputs.Retire(entry->path()));
    }
  }
  return absl::OkStatus();
}

class ShardConverter {
 public:
  ShardConverter(const Service& service, const Scheme& scheme, const CheckpointPlan& plan,
                 Progress& progress, Summary& summary)
      : service_(service), scheme_(scheme), plan_(plan), progress_(progress), summary_(summary) {}

  absl::Status Convert(const Shard& shard, File& output) {
    SafetensorsWriter writer(output, service_.stop);
    Metadata metadata = shard.file.metadata;
    // Older releases of transformers refuse a file without it.
    metadata.emplace("format", "pt");
    for (const auto& [key, value] : metadata) writer.ExpectMetadata(key, value);
    for (const StoredTensor& tensor : shard.file.tensors) Expect(tensor.array, writer);

    for (const StoredTensor& tensor : shard.file.tensors) {
      StoredArray array = tensor.array;
      array.data = progress_.Track(array.data);
      RETURN_IF_ERROR(IsLinear(array) ? Quantize(array, writer) : writer.Copy(array));
    }
    RETURN_IF_ERROR(writer.Finish(metadata));
    for (const std::string& name : writer.names()) weight_map_[name] = shard.name;
    summary_.output_bytes += writer.data_size();
    return output.Close();
  }

  Json Index() const {
    return {{"metadata", {{"total_size", summary_.output_bytes}}}, {"weight_map", weight_map_}};
  }

 private:
  bool IsLinear(const StoredArray& array) const { return plan_.quantized.contains(array.name); }

  void Expect(const StoredArray& array, SafetensorsWriter& writer) const {
    if (!IsLinear(array)) return writer.Expect(array.name, array.shape);
    const auto [codes, scale, shape] = scheme_.ArraysFor(InfoOf(array));
    writer.Expect(codes.name, codes.shape);
    writer.Expect(scale.name, scale.shape);
    if (shape) writer.Expect(shape->name, shape->shape);
  }

  absl::Status Quantize(const StoredArray& weight, SafetensorsWriter& writer) {
    const auto [codes, scale, shape] = scheme_.ArraysFor(InfoOf(weight));
    const Target target{.encoding = scheme_.EncodingFor(InfoOf(weight))};
    TensorSink sink;
    ASSIGN_OR_RETURN(sink.data, writer.Add(codes.name, codes.dtype, codes.shape));
    ASSIGN_OR_RETURN(Sink scales, writer.Add(scale.name, scale.dtype, scale.shape));
    sink.parameters.scale = WriteParameters("scale", target.encoding, std::move(scales));
    const TensorSource source{weight.shape, {.dtype = weight.dtype}, weight.data};
    ASSIGN_OR_RETURN(
        const Tensor result,
        service_.client.Convert(source, target, sink, service_.Bounded(ConvertOptions{})));
    summary_.Add(weight.name, result);
    if (!shape) return absl::OkStatus();
    const Bytes bytes = std::as_bytes(std::span(weight.shape));
    const auto read = [bytes](int64_t offset, MutableBytes into) {
      std::memcpy(into.data(), &bytes[offset], into.size());
      return absl::OkStatus();
    };
    return writer.Copy({shape->name, shape->dtype, shape->shape, {std::ssize(bytes), read}});
  }

  const Service& service_;
  const Scheme& scheme_;
  const CheckpointPlan& plan_;
  Progress& progress_;
  Summary& summary_;
  Metadata weight_map_;
};

absl::Status WriteShards(const Flags& flags, const Scheme& scheme, const Model& model,
                         const CheckpointPlan& plan, Outputs& outputs, Summary& summary) {
  const fs::path folder = flags.output;
  for (const Shard& shard : model.shards) summary.input_bytes += DataSize(shard.file);
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  Progress progress(summary.input_bytes);
  ShardConverter converter(service, scheme, plan, progress, summary);
  for (const Shard& shard : model.shards) {
    ASSIGN_OR_RETURN(File* const file, outputs.Add(folder / shard.name));
    RETURN_IF_ERROR(converter.Convert(shard, *file));
  }
  ASSIGN_OR_RETURN(File* const index, outputs.Add(folder / kIndexName));
  return index->Append(Dump(converter.Index(), 2) + "\n");
}

absl::Status CopyCompanions(const Flags& flags, const Model& model, Outputs& outputs) {
  for (const fs::path& name : model.others.companions) {
    const fs::path path = flags.output / name;
    RETURN_IF_ERROR(outputs.AddFolder(path.parent_path()));
    ASSIGN_OR_RETURN(const auto from, File::Open(model.folder / name));
    ASSIGN_OR_RETURN(File* const to, outputs.Add(path));
    const auto append = [&](Bytes bytes) { return to->Append(bytes); };
    RETURN_IF_ERROR(Pour(FileSource(from, 0, from->size()), append, flags.stop));
    RETURN_IF_ERROR(to->Close());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunCheckpoint(const Flags& flags) {
  RETURN_IF_ERROR(CheckName("scheme", absl::AsciiStrToLower(flags.scheme), Scheme::Names()));
  ASSIGN_OR_RETURN(const Scheme scheme, Scheme::Find(flags.scheme, flags.encoding.block_size));
  ASSIGN_OR_RETURN(const Model model, OpenModel(flags.inputs[0]));
  ASSIGN_OR_RETURN(const CheckpointPlan plan, PlanLayers(flags, scheme, model));
  Summary summary{
      .output = flags.output, .remote = !flags.service.server.empty(), .warnings = plan.warnings};
  for (const auto& [name, reason] : plan.left_alone) summary.left_alone.push_back({name, reason});
  if (model.others.warning) summary.warnings.push_back(*model.others.warning);
  for (const fs::path& path : model.others.weights) {
    if (path != kIndexName && std::ranges::count(model.shards, path.string(), &Shard::name) == 0) {
      summary.not_copied.push_back(path);
    }
  }

  Outputs outputs(FilesOf(model), flags.force);
  RETURN_IF_ERROR(PrepareFolder(flags, model, outputs));
  // Being first, it appears last, and no loader takes a folder without it.
  ASSIGN_OR_RETURN(File* const config, outputs.Add(fs::path(flags.output) / kConfigName));
  RETURN_IF_ERROR(config->Append(DumpSettings(plan.config) + "\n"));
  RETURN_IF_ERROR(CopyCompanions(flags, model, outputs));
  RETURN_IF_ERROR(WriteShards(flags, scheme, model, plan, outputs, summary));
  RETURN_IF_ERROR(CheckRunning(flags.stop));
  RETURN_IF_ERROR(outputs.Commit());
  summary.Print(flags.json);
  return absl::OkStatus();
}

}  // namespace quantwire::cli
