#include "client/cli/scheme_plan.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>

#include "absl/strings/ascii.h"
#include "client/cli/inputs.h"
#include "client/cli/suggest.h"
#include "client/files/converted.h"
#include "client/models/experts.h"
#include "client/models/layers.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

// What a quantized input is read as.
constexpr char kValueType[] = "bfloat16";
// While one waits for the file, the other has work.
constexpr int kObservers = 2;

absl::Status ReadAsValues(ModelInput& input, const Service& service) {
  if (input.layers.empty()) return absl::OkStatus();
  for (files::Shard& shard : input.model.shards) {
    for (files::StoredTensor& tensor : shard.file.tensors) {
      if (!input.layers.contains(tensor.array.name)) continue;
      ASSIGN_OR_RETURN(tensor, input.ForCast(tensor, kValueType, service));
      ASSIGN_OR_RETURN(
          tensor, Converted(tensor, kValueType, service.client, service.Bounded(ConvertOptions{})));
    }
  }
  input.SetType(kValueType);
  return absl::OkStatus();
}

// The service gives the set the scale of one block that holds its largest value.
absl::StatusOr<float> TensorScaleOf(const std::vector<const files::StoredTensor*>& weights,
                                    const Service& service,
                                    const std::function<Source(const Source&)>& track) {
  std::vector<float> block(models::kNvfp4Codes.group);
  std::string dtype = TypeOf(*weights[0]);
  for (const files::StoredTensor* weight : weights) {
    ASSIGN_OR_RETURN(TensorSource source, Interpret(*weight));
    source.data = track(source.data);
    ASSIGN_OR_RETURN(
        const Statistics seen,
        service.client.Observe(source, service.Bounded(ObserveOptions{.range_only = true})));
    block[0] = std::max({block[0], -seen.min[0], seen.max[0]});
    if (TypeOf(*weight) != dtype) dtype = "float32";
  }
  const ConvertOptions options = service.Bounded(ConvertOptions{});
  ASSIGN_OR_RETURN(const Tensor narrow, service.client.Cast(View(block, {std::ssize(block)}),
                                                            {.dtype = dtype}, options));
  const Encoding target{.dtype = models::kNvfp4Codes.dtype, .profile = "compressed-tensors"};
  ASSIGN_OR_RETURN(const Tensor codes, service.client.Quantize(narrow, target, options));
  if (codes.encoding.tensor_scale.size() == 1) return codes.encoding.tensor_scale[0];
  return absl::InternalError("the service gave no tensor_scale");
}

}  // namespace

absl::StatusOr<SchemeInput> SchemeInput::Open(const Flags& flags, const Service& service) {
  ASSIGN_OR_RETURN(ModelInput input, ModelInput::Open(flags.inputs[0]));
  files::Model& model = input.model;
  std::vector<std::string> names;
  for (const files::Shard& shard : model.shards) {
    for (const files::StoredTensor& tensor : shard.file.tensors) names.push_back(tensor.array.name);
  }
  RETURN_IF_ERROR(CheckPatterns(flags, names));
  RETURN_IF_ERROR(ReadAsValues(input, service));

  const models::Architecture architecture = models::Architecture::From(model.config);
  const auto unwanted = [&](const std::string& name) {
    return Excluded(flags, name) || (flags.include.empty() && SidePartOf(name, architecture));
  };
  // The patterns are for the input's names. For a new tensor, this has one that it was made from.
  ASSIGN_OR_RETURN(auto origins, models::SplitExperts(model, unwanted, ScratchFor(flags)));
  const auto excluded = [&](const std::string& name) {
    const auto origin = origins.find(name);
    return Excluded(flags, origin == origins.end() ? name : origin->second);
  };
  const auto skipped = [&](const std::string& name) { return excluded(name).has_value(); };
  ASSIGN_OR_RETURN(const auto stacks,
                   models::StackUnwantedExperts(model, skipped, ScratchFor(flags)));
  for (const auto& [layer, stack] : stacks) origins[stack] = layer;
  models::Checkpoint checkpoint{
      .label = model.folder,
      .config = model.config,
      .chosen = !flags.include.empty(),
      .skip = flags.skip,
      .dtype = TypeIn(model.config),
      .sentences = std::ranges::count(model.others.companions,
                                      std::filesystem::path(files::kModulesName)) != 0,
      .output = flags.output.empty() ? "OUT" : flags.output};
  for (const files::Shard& shard : model.shards) {
    for (const files::StoredTensor& tensor : shard.file.tensors) {
      const std::string& name = tensor.array.name;
      checkpoint.entries.push_back(
          {{name, TypeOf(tensor), tensor.array.shape, tensor.label}, excluded(name)});
    }
  }
  return SchemeInput{std::move(input), std::move(checkpoint)};
}

absl::StatusOr<models::Scheme> FindScheme(const std::string& name,
                                          std::optional<int64_t> block_size) {
  RETURN_IF_ERROR(CheckName("scheme", absl::AsciiStrToLower(name), models::Scheme::Names()));
  return models::Scheme::Find(name, block_size);
}

absl::StatusOr<TensorScales> FindTensorScales(const files::Model& model,
                                              const models::CheckpointPlan& layers,
                                              const Service& service,
                                              const std::function<Source(const Source&)>& track) {
  const auto tensors = TensorsOf(model);
  const auto& sets = layers.sharing_scales;
  std::vector<float> found(sets.size());
  std::atomic<size_t> next = 0;
  const auto work = [&]() -> absl::Status {
    for (size_t i = next++; i < sets.size(); i = next++) {
      std::vector<const files::StoredTensor*> weights;
      for (const std::string& name : sets[i]) weights.push_back(tensors.at(name));
      const absl::StatusOr<float> scale = TensorScaleOf(weights, service, track);
      if (!scale.ok()) {
        next = sets.size();
        return scale.status();
      }
      found[i] = *scale;
    }
    return absl::OkStatus();
  };
  std::array<std::future<absl::Status>, kObservers> workers;
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) RETURN_IF_ERROR(worker.get());
  TensorScales scales;
  for (size_t i = 0; i < sets.size(); ++i) {
    for (const std::string& name : sets[i]) scales[name] = found[i];
  }
  return scales;
}

std::vector<files::Plan> PlanShards(const files::Model& model, const models::Scheme& scheme,
                                    const models::CheckpointPlan& layers,
                                    const TensorScales& scales) {
  std::map<std::string, std::string> reasons;
  for (const auto& [name, reason] : layers.left_alone) reasons[name] = reason;
  std::vector<files::Plan> plans;
  for (const files::Shard& shard : model.shards) {
    files::Plan& plan = plans.emplace_back();
    for (const files::StoredTensor& tensor : shard.file.tensors) {
      const std::string& name = tensor.array.name;
      plan.push_back(
          layers.quantized.contains(name)
              ? scheme.layout().Quantizing(tensor, scales.contains(name) ? scales.at(name) : 1)
              : files::Step{.tensor = tensor, .reason = reasons[name]});
    }
  }
  return plans;
}

}  // namespace quantwire::cli
