// `quantwire quantize MODEL_DIR OUT_DIR --scheme`.

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>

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
#include "client/cli/layers.h"
#include "client/cli/progress.h"
#include "client/cli/schemes.h"
#include "client/cli/summary.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;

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
  for (const char* key : {"quantization_config", "compression_config", "quantization"}) {
    if (Member(config, key).is_null() && Member(Member(config, "text_config"), key).is_null()) {
      continue;
    }
    return absl::InvalidArgumentError(absl::StrCat(folder.string(), " is already quantized: its ",
                                                   kConfigName, " has \"", key, "\""));
  }
  ASSIGN_OR_RETURN(OtherFiles others, ListOtherFiles(folder));
  return Model{folder, std::move(config), std::move(shards), std::move(others)};
}

struct LayerPlan {
  // The names of the weights to quantize.
  std::set<std::string> linear;
  std::vector<Summary::LeftAlone> left_alone;
  // For the config: the layers that a loader must not take for quantized.
  std::vector<std::string> ignore = IgnoredByKind();
};

absl::Status CheckQuantizable(const StoredTensor& weight) {
  const std::string& dtype = TypeOf(weight);
  std::string fault;
  if (!IsWideFloat(dtype)) fault = "is already quantized, to " + dtype;
  if (dtype == "float64") fault = "is float64, which the layout has no scales for; cast it first";
  if (weight.array.data.size == 0) fault = "is empty, as in a model saved without its weights";
  return fault.empty() ? absl::OkStatus() : absl::InvalidArgumentError(weight.label + " " + fault);
}

absl::StatusOr<LayerPlan> PlanLayers(const Flags& flags, const Scheme& scheme, const Model& model) {
  const Json& type = Member(model.config, "model_type");
  const std::string model_type = type.is_string() ? type.get<std::string>() : "";
  LayerPlan plan;
  std::vector<std::string> names;
  std::vector<const StoredTensor*> weights;
  for (const Shard& shard : model.shards) {
    for (const StoredTensor& tensor : shard.file.tensors) {
      const std::string& name = names.emplace_back(tensor.array.name);
      if (ContentOf(tensor) == Content::kCodes) return CheckQuantizable(tensor);
      Verdict verdict = Classify(tensor.array, model_type);
      if (const auto excluded = Excluded(flags, name)) verdict = {Verdict::kLeaveAlone, *excluded};
      if (verdict.kind == Verdict::kRefuse) {
        return absl::InvalidArgumentError(absl::StrCat(
            tensor.label, " ", verdict.reason,
            ", so the compressed-tensors layout cannot describe it; --skip leaves it as it is"));
      }
      if (verdict.kind == Verdict::kLinear) {
        RETURN_IF_ERROR(CheckQuantizable(tensor));
        weights.push_back(&tensor);
        plan.linear.insert(name);
        continue;
      }
      plan.left_alone.push_back({name, verdict.reason});
      const std::string layer = LayerOf(name);
      if (tensor.array.shape.size() == 2 && !layer.empty() && layer != "lm_head") {
        plan.ignore.push_back(layer);
      }
    }
  }
  RETURN_IF_ERROR(CheckPatterns(flags, names));
  if (weights.empty()) {
    return absl::InvalidArgumentError(model.folder.string() + " has no linear layer to quantize");
  }
  RETURN_IF_ERROR(scheme.CheckWidths(weights));
  for (const std::string& pattern : flags.skip) {
    if (const auto entry = IgnoredByPattern(pattern, plan.linear)) plan.ignore.push_back(*entry);
  }
  return plan;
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
  ShardConverter(const Service& service, const Scheme& scheme, const LayerPlan& plan,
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
  bool IsLinear(const StoredArray& array) const { return plan_.linear.contains(array.name); }

  void Expect(const StoredArray& array, SafetensorsWriter& writer) const {
    if (!IsLinear(array)) return writer.Expect(array.name, array.shape);
    const auto [codes, scale, shape] = scheme_.ArraysFor(array);
    writer.Expect(codes.name, codes.shape);
    writer.Expect(scale.name, scale.shape);
    if (shape) writer.Expect(shape->name, shape->shape);
  }

  absl::Status Quantize(const StoredArray& weight, SafetensorsWriter& writer) {
    const auto [codes, scale, shape] = scheme_.ArraysFor(weight);
    const Target target{.encoding = scheme_.EncodingFor(weight)};
    TensorSink sink;
    ASSIGN_OR_RETURN(sink.data, writer.Add(codes.name, codes.dtype, codes.shape));
    ASSIGN_OR_RETURN(Sink scales, writer.Add(scale.name, scale.dtype, scale.shape));
    sink.parameters.scale = WriteParameters("scale", target.encoding, std::move(scales));
    const TensorSource source{weight.shape, {.dtype = weight.dtype}, weight.data};
    ASSIGN_OR_RETURN(
        const Tensor result,
        service_.client.Convert(source, target, sink, service_.Bounded(ConvertOptions{})));
    summary_.Add(weight.name, result);
    return shape ? writer.Copy(*shape) : absl::OkStatus();
  }

  const Service& service_;
  const Scheme& scheme_;
  const LayerPlan& plan_;
  Progress& progress_;
  Summary& summary_;
  Metadata weight_map_;
};

absl::Status WriteShards(const Flags& flags, const Scheme& scheme, const Model& model,
                         const LayerPlan& plan, Outputs& outputs, Summary& summary) {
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
  ASSIGN_OR_RETURN(const Scheme scheme, Scheme::Find(flags.scheme, flags.encoding.block_size));
  ASSIGN_OR_RETURN(Model model, OpenModel(flags.inputs[0]));
  ASSIGN_OR_RETURN(const LayerPlan plan, PlanLayers(flags, scheme, model));
  Summary summary{.output = flags.output, .left_alone = plan.left_alone};
  for (const fs::path& path : model.others.weights) {
    if (path != kIndexName && std::ranges::count(model.shards, path.string(), &Shard::name) == 0) {
      summary.not_copied.push_back(path);
    }
  }

  Outputs outputs(FilesOf(model), flags.force);
  RETURN_IF_ERROR(PrepareFolder(flags, model, outputs));
  // Being first, it appears last, and no loader takes a folder without it.
  ASSIGN_OR_RETURN(File* const config, outputs.Add(fs::path(flags.output) / kConfigName));
  model.config["quantization_config"] = scheme.Config(plan.ignore);
  RETURN_IF_ERROR(config->Append(Dump(model.config, 2) + "\n"));
  RETURN_IF_ERROR(CopyCompanions(flags, model, outputs));
  RETURN_IF_ERROR(WriteShards(flags, scheme, model, plan, outputs, summary));
  RETURN_IF_ERROR(CheckRunning(flags.stop));
  RETURN_IF_ERROR(outputs.Commit());
  summary.Print(flags.json);
  return absl::OkStatus();
}

}  // namespace quantwire::cli
