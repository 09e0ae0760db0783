// `quantwire quantize --scheme`, `dequantize` and `cast`, from a model's folder to another.

#include <algorithm>
#include <set>

#include "client/cli/conversion.h"
#include "client/cli/inputs.h"
#include "client/cli/scheme_plan.h"
#include "client/files/converted.h"
#include "client/files/model_writer.h"
#include "client/models/experts.h"
#include "client/models/layers.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

using Plans = std::vector<files::Plan>;

// Makes the plans that are run, where that takes a pass over some of the input.
struct Preparation {
  int64_t bytes = 0;
  std::function<absl::StatusOr<Plans>(const files::Runner&)> run{};
};

absl::Status WriteFolder(const Flags& flags, const Service& service, const ModelInput& input,
                         const files::Json& config, Plans plans, Summary summary,
                         const Preparation& preparation = {}) {
  if (files::Ending(flags.output) == files::kGguf.ending) {
    return absl::InvalidArgumentError(
        flags.output + " would be a folder; llama.cpp's convert_hf_to_gguf.py makes a GGUF file");
  }
  const files::Model& model = input.model;
  summary.input_bytes = input.bytes;
  summary.weights = true;
  if (model.others.warning) summary.warnings.push_back(*model.others.warning);
  for (const std::filesystem::path& path : model.others.weights) {
    if (path != files::kIndexName &&
        std::ranges::count(model.shards, path.string(), &files::Shard::name) == 0) {
      summary.not_copied.push_back(path);
    }
  }
  std::vector<Summary::Planned> planned;
  int64_t total = preparation.bytes;
  for (const files::Plan& plan : plans) {
    for (const files::Step& step : plan) {
      planned.push_back({&step, files::BytesInModel(step)});
      summary.output_bytes += planned.back().bytes;
      total += step.tensor.array.data.size;
    }
  }
  if (flags.dry_run) {
    summary.PrintPlan(flags, planned);
    return absl::OkStatus();
  }
  files::Outputs outputs(FilesOf(model), flags.force);
  return RunAndReport(flags, service, summary, outputs, total, [&](files::Runner& runner) {
    RETURN_IF_ERROR(files::PrepareFolder(model, flags.output, outputs));
    if (preparation.run) {
      ASSIGN_OR_RETURN(plans, preparation.run(runner));
    }
    return WriteModel(model, config, plans, flags.output, outputs, runner);
  });
}

bool IsModelType(const std::string& dtype) {
  return files::IsWideFloat(dtype) && dtype != "float64";
}

files::Step Casting(const files::StoredTensor& tensor, const std::string& dtype) {
  return {.tensor = tensor,
          .target = std::make_shared<Target>(Target{.encoding = {.dtype = dtype}, .cast = true})};
}

absl::StatusOr<Plans> PlanCast(const Flags& flags, const ModelInput& input,
                               const std::string& dtype) {
  if (!input.layers.empty()) {
    return absl::InvalidArgumentError(flags.inputs[0] + " is already quantized; use dequantize");
  }
  std::vector<std::string> names;
  Plans plans;
  for (const files::Shard& shard : input.model.shards) {
    RETURN_IF_ERROR(CheckNotFromCheckpoint(flags, shard.file));
    files::Plan& plan = plans.emplace_back();
    for (const files::StoredTensor& tensor : shard.file.tensors) {
      std::optional<std::string> reason = Excluded(flags, names.emplace_back(tensor.array.name));
      if (!reason && !files::IsWideFloat(TypeOf(tensor))) reason = "holds " + TypeOf(tensor);
      plan.push_back(reason ? files::Step{.tensor = tensor, .reason = *reason}
                            : Casting(tensor, dtype));
    }
  }
  RETURN_IF_ERROR(CheckPatterns(flags, names));
  return plans;
}

// Returns the names of the stacks that have quantized layers in them.
absl::StatusOr<std::set<std::string>> RestackExperts(const Flags& flags, const Service& service,
                                                     ModelInput& input) {
  std::set<std::string> stacks;
  if (!models::NeedsStackedExperts(input.model.config)) return stacks;
  for (files::Shard& shard : input.model.shards) {
    for (files::StoredTensor& tensor : shard.file.tensors) {
      const auto layer = input.layers.find(tensor.array.name);
      if (layer == input.layers.end() ||
          !models::ExpertsOf({layer->first, "", tensor.array.shape})) {
        continue;
      }
      ASSIGN_OR_RETURN(tensor, Converted(tensor, layer->second.value_type, service.client,
                                         service.Bounded(ConvertOptions{})));
    }
  }
  ASSIGN_OR_RETURN(const auto origins, models::StackExperts(input.model, ScratchFor(flags)));
  for (const auto& [layer, stack] : origins) {
    if (input.layers.contains(layer)) stacks.insert(stack);
  }
  return stacks;
}

absl::StatusOr<Plans> PlanDequantize(const Flags& flags, const Service& service, ModelInput& input,
                                     const std::string& dtype) {
  if (input.layers.empty()) {
    for (const files::Shard& shard : input.model.shards) {
      RETURN_IF_ERROR(CheckNotFromCheckpoint(flags, shard.file));
    }
    return absl::InvalidArgumentError(flags.inputs[0] + " has no quantized layer; use cast");
  }
  ASSIGN_OR_RETURN(const std::set<std::string> stacks, RestackExperts(flags, service, input));
  Plans plans;
  for (const files::Shard& shard : input.model.shards) {
    files::Plan& plan = plans.emplace_back();
    for (const files::StoredTensor& tensor : shard.file.tensors) {
      if (input.layers.contains(tensor.array.name) || stacks.contains(tensor.array.name)) {
        ASSIGN_OR_RETURN(const files::StoredTensor source, input.ForCast(tensor, dtype, service));
        plan.push_back(Casting(source, dtype));
      } else {
        plan.push_back({.tensor = tensor, .reason = "is not quantized"});
      }
    }
  }
  return plans;
}

}  // namespace

absl::Status RunCheckpoint(const Flags& flags) {
  ASSIGN_OR_RETURN(const models::Scheme scheme,
                   FindScheme(flags.scheme, flags.encoding.block_size));
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  ASSIGN_OR_RETURN(const SchemeInput opened, SchemeInput::Open(flags, service));
  const files::Model& model = opened.input.model;
  ASSIGN_OR_RETURN(const models::CheckpointPlan layers, PlanCheckpoint(opened.checkpoint, scheme));
  Preparation preparation;
  if (!layers.sharing_scales.empty()) {
    for (const auto& [name, tensor] : TensorsOf(model)) {
      if (layers.quantized.contains(name)) preparation.bytes += tensor->array.data.size;
    }
    preparation.run = [&](const files::Runner& runner) -> absl::StatusOr<Plans> {
      ASSIGN_OR_RETURN(const TensorScales scales,
                       FindTensorScales(model, layers, service, runner.track()));
      return PlanShards(model, scheme, layers, scales);
    };
  }
  return WriteFolder(flags, service, opened.input, layers.config,
                     PlanShards(model, scheme, layers, {}), {.warnings = layers.warnings},
                     preparation);
}

absl::Status RunConvertModel(Operation operation, const Flags& flags) {
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  ASSIGN_OR_RETURN(ModelInput input, ModelInput::Open(flags.inputs[0]));
  std::string dtype = TypeIn(input.model.config);
  if (!IsModelType(dtype)) dtype = "bfloat16";
  if (!flags.to.empty()) dtype = flags.to[0];
  if (!IsModelType(dtype)) {
    return absl::InvalidArgumentError("--to is " + dtype + ", but a model's folder becomes " +
                                      "bfloat16, float16 or float32; quantize it with --scheme");
  }
  ASSIGN_OR_RETURN(Plans plans, operation == Operation::kCast
                                    ? PlanCast(flags, input, dtype)
                                    : PlanDequantize(flags, service, input, dtype));
  input.SetType(dtype);
  return WriteFolder(flags, service, input, input.model.config, std::move(plans), {});
}

}  // namespace quantwire::cli
