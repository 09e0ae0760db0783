// `quantwire quantize MODEL_DIR OUT_DIR --scheme`.

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "client/cli/conversion.h"
#include "client/cli/inputs.h"
#include "client/cli/suggest.h"
#include "client/files/model_writer.h"
#include "client/files/sources.h"
#include "client/models/checkpoint_plan.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

using models::CheckpointPlan;
using models::Scheme;

absl::StatusOr<CheckpointPlan> PlanLayers(const Flags& flags, const Scheme& scheme,
                                          const files::Model& model) {
  models::Checkpoint checkpoint{.label = model.folder,
                                .config = model.config,
                                .chosen = !flags.include.empty(),
                                .skip = flags.skip};
  std::vector<std::string> names;
  for (const files::Shard& shard : model.shards) {
    for (const files::StoredTensor& tensor : shard.file.tensors) {
      if (ContentOf(tensor) == files::Content::kCodes) {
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

files::Step Quantizing(const files::StoredTensor& weight, const Scheme& scheme) {
  const models::TensorInfo info{weight.array.name, weight.array.dtype, weight.array.shape};
  const auto [codes, scale, shape] = scheme.ArraysFor(info);
  files::Step step{
      .tensor = {weight.label, weight.array},
      .target = std::make_shared<Target>(Target{.encoding = scheme.EncodingFor(info)}),
      .arrays = {{codes.name, codes.dtype, codes.shape}, {scale.name, scale.dtype, scale.shape}}};
  if (shape) {
    step.arrays.push_back({shape->name, shape->dtype, shape->shape,
                           files::ConstantSource(std::as_bytes(std::span(info.shape)))});
  }
  return step;
}

std::vector<files::Plan> PlanShards(const files::Model& model, const Scheme& scheme,
                                    const CheckpointPlan& layers) {
  std::map<std::string, std::string> reasons;
  for (const auto& [name, reason] : layers.left_alone) reasons[name] = reason;
  std::vector<files::Plan> plans;
  for (const files::Shard& shard : model.shards) {
    files::Plan& plan = plans.emplace_back();
    for (const files::StoredTensor& tensor : shard.file.tensors) {
      const std::string& name = tensor.array.name;
      plan.push_back(layers.quantized.contains(name)
                         ? Quantizing(tensor, scheme)
                         : files::Step{.tensor = tensor, .reason = reasons[name]});
    }
  }
  return plans;
}

}  // namespace

absl::Status RunCheckpoint(const Flags& flags) {
  RETURN_IF_ERROR(CheckName("scheme", absl::AsciiStrToLower(flags.scheme), Scheme::Names()));
  ASSIGN_OR_RETURN(const Scheme scheme, Scheme::Find(flags.scheme, flags.encoding.block_size));
  ASSIGN_OR_RETURN(const files::Model model, files::OpenModel(flags.inputs[0]));
  ASSIGN_OR_RETURN(const CheckpointPlan layers, PlanLayers(flags, scheme, model));
  Summary summary{.warnings = layers.warnings};
  for (const files::Shard& shard : model.shards) summary.input_bytes += DataSize(shard.file);
  if (model.others.warning) summary.warnings.push_back(*model.others.warning);
  for (const std::filesystem::path& path : model.others.weights) {
    if (path != files::kIndexName &&
        std::ranges::count(model.shards, path.string(), &files::Shard::name) == 0) {
      summary.not_copied.push_back(path);
    }
  }

  files::Outputs outputs(FilesOf(model), flags.force);
  return RunAndReport(flags, summary, outputs, summary.input_bytes, [&](files::Runner& runner) {
    ASSIGN_OR_RETURN(summary.output_bytes,
                     WriteModel(model, layers.config, PlanShards(model, scheme, layers),
                                flags.output, outputs, runner));
    return absl::OkStatus();
  });
}

}  // namespace quantwire::cli
