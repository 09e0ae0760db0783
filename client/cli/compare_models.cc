// `quantwire compare MODEL --scheme A,B` and `quantwire compare MODEL QUANTIZED`.

#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/inputs.h"
#include "client/cli/progress.h"
#include "client/cli/ranking.h"
#include "client/cli/scheme_plan.h"
#include "client/cli/warnings.h"
#include "client/files/converted.h"
#include "client/files/gguf_tensors.h"
#include "client/files/model_writer.h"
#include "client/models/experts.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

using files::StoredTensor;

// --block-size is for those of them that take one.
absl::StatusOr<std::vector<models::Scheme>> SchemesOf(const Flags& flags) {
  std::vector<models::Scheme> schemes;
  for (const std::string& name : std::vector<std::string>(absl::StrSplit(flags.scheme, ','))) {
    ASSIGN_OR_RETURN(models::Scheme scheme, FindScheme(name, std::nullopt));
    if (scheme.layout().codes->in_words()) {
      ASSIGN_OR_RETURN(scheme, FindScheme(name, flags.encoding.block_size));
    }
    schemes.push_back(scheme);
  }
  return schemes;
}

// `signals` keeps what is found of the tensor for the next scheme.
absl::StatusOr<Trial::Outcome> TryStep(const files::Step& step, const Service& service,
                                       Progress& progress, std::map<std::string, double>& signals) {
  const files::StoredArray& array = step.tensor.array;
  Loss loss{.count = files::ElementCount(array.shape), .bytes = files::BytesInModel(step)};
  if (!step.target) return Trial::Outcome{array.name, array.dtype, loss};
  ASSIGN_OR_RETURN(TensorSource source, Interpret(step.tensor));
  if (!signals.contains(array.name)) {
    ASSIGN_OR_RETURN(signals[array.name], SignalOf(service, source));
  }
  source.data = progress.Track(source.data);
  const Sink drop = [](Bytes) { return absl::OkStatus(); };
  ASSIGN_OR_RETURN(
      const Tensor result,
      service.client.Convert(source, *step.target,
                             {.data = drop, .parameters = {.scale = drop, .zero_point = drop}},
                             service.Bounded(ConvertOptions{.measure_error = true})));
  loss.clipped = result.report.clipped_low + result.report.clipped_high;
  loss.signal = signals[array.name];
  loss.noise = NoiseOf(result.report);
  return Trial::Outcome{array.name, result.encoding.dtype, loss};
}

// One of the two inputs, by its tensors' names.
struct Compared {
  std::map<std::string, StoredTensor> tensors;
  // Where a tensor takes more than its array and its parameters do.
  std::map<std::string, int64_t> bytes;
};

// A model's experts come as layers, since that is how a quantized one has them.
absl::StatusOr<Compared> OpenCompared(const std::string& path, const std::string& from,
                                      const Flags& flags, const Service& service) {
  Compared compared;
  if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) {
    Flags whole;
    whole.from = from;
    whole.stop = flags.stop;
    ASSIGN_OR_RETURN(const files::TensorFile file, OpenInput(path, whole));
    RETURN_IF_ERROR(CheckNotFromCheckpoint(flags, file));
    for (const StoredTensor& tensor : file.tensors) {
      compared.tensors[file.container->one_tensor ? "" : tensor.array.name] = tensor;
    }
    return compared;
  }
  ASSIGN_OR_RETURN(ModelInput input, ModelInput::Open(path));
  for (files::Shard& shard : input.model.shards) {
    if (input.layers.empty()) RETURN_IF_ERROR(CheckNotFromCheckpoint(flags, shard.file));
    for (StoredTensor& tensor : shard.file.tensors) {
      const auto layer = input.layers.find(tensor.array.name);
      if (layer == input.layers.end()) continue;
      if (tensor.array.shape.size() == 2) {
        compared.bytes[layer->first] = layer->second.bytes;
        continue;
      }
      ASSIGN_OR_RETURN(
          tensor, Converted(tensor, "float32", service.client, service.Bounded(ConvertOptions{})));
    }
  }
  const auto none = [](const std::string&) { return false; };
  RETURN_IF_ERROR(models::SplitExperts(input.model, none, ScratchFor(flags)).status());
  for (const auto& [name, tensor] : TensorsOf(input.model)) compared.tensors[name] = *tensor;
  return compared;
}

// Takes a result's values as float32, and sums them against those of `original`.
class Difference {
 public:
  explicit Difference(Source original) : original_(std::move(original)) {}

  absl::Status Take(Bytes bytes) {
    held_.insert(held_.end(), bytes.begin(), bytes.end());
    before_.resize(held_.size() / sizeof(float));
    const MutableBytes before = std::as_writable_bytes(std::span(before_));
    RETURN_IF_ERROR(original_.read(offset_, before));
    for (size_t i = 0; i < before_.size(); ++i) {
      float after = 0;
      std::memcpy(&after, &held_[i * sizeof after], sizeof after);
      const double value = before_[i];
      if (!std::isfinite(value)) continue;
      signal += value * value;
      lost += !std::isfinite(after);
      const double error = std::isfinite(after) ? after - value : value;
      noise += error * error;
    }
    offset_ += std::ssize(before);
    held_.erase(held_.begin(), held_.begin() + std::ssize(before));
    return absl::OkStatus();
  }

  double signal = 0;
  double noise = 0;
  // Values that were finite and no longer are. All of such a value counts as noise.
  int64_t lost = 0;

 private:
  Source original_;
  int64_t offset_ = 0;
  std::vector<std::byte> held_;
  std::vector<float> before_;
};

absl::StatusOr<Loss> LossOf(const StoredTensor& original, const StoredTensor& result,
                            const Service& service, Progress& progress, TensorWarnings& warnings) {
  ASSIGN_OR_RETURN(const TensorSource before, Interpret(original));
  ASSIGN_OR_RETURN(TensorSource after, Interpret(result));
  if (before.shape != after.shape) {
    return absl::InvalidArgumentError(
        absl::StrCat(result.label, " has the shape ", files::Show(after.shape), ", but ",
                     original.label, " has ", files::Show(before.shape)));
  }
  Loss loss{.count = files::ElementCount(after.shape),
            .bytes = result.array.data.size,
            .clipped = std::nullopt};
  for (const auto& [field, array] : result.parameters) loss.bytes += array.data.size;
  if (ContentOf(original) == files::Content::kUnknown) return loss;
  if (ContentOf(result) == files::Content::kUnknown) {
    return absl::InvalidArgumentError(result.label + " holds " + TypeOf(result) +
                                      " with no encoding");
  }
  RETURN_IF_ERROR(files::CheckReadable(result));
  const ConvertOptions options = service.Bounded(ConvertOptions{});
  ASSIGN_OR_RETURN(const StoredTensor values,
                   Converted(original, "float32", service.client, options));
  Difference difference(values.array.data);
  after.data = progress.Track(after.data);
  const absl::StatusOr<Tensor> done = service.client.Convert(
      after, {.encoding = {.dtype = "float32"}, .cast = true},
      {.data = [&](Bytes bytes) { return difference.Take(bytes); }}, options);
  if (!done.ok()) return files::About(result.label, done.status());
  if (difference.lost > 0) warnings.Add(result.array.name, "finite values became NaN or infinite");
  // As with --scheme, what was left alone does not make the rest look more exact.
  if (difference.noise != 0 || TypeOf(original) != TypeOf(result)) loss.signal = difference.signal;
  loss.noise = difference.noise;
  return loss;
}

}  // namespace

absl::Status RunCompareSchemes(const Flags& flags) {
  ASSIGN_OR_RETURN(const std::vector<models::Scheme> schemes, SchemesOf(flags));
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  ASSIGN_OR_RETURN(const SchemeInput opened, SchemeInput::Open(flags, service));
  const files::Model& model = opened.input.model;
  std::vector<models::CheckpointPlan> plans;
  std::vector<std::string> warnings;
  for (const models::Scheme& scheme : schemes) {
    ASSIGN_OR_RETURN(plans.emplace_back(), PlanCheckpoint(opened.checkpoint, scheme));
    for (const std::string& warning : plans.back().warnings) {
      warnings.push_back(absl::StrCat("with ", scheme.name(), ", ", warning));
    }
  }
  int64_t total = 0;
  for (const auto& [name, tensor] : TensorsOf(model)) {
    if (plans[0].quantized.contains(name)) total += tensor->array.data.size;
  }
  Progress progress(total * std::ssize(schemes));
  std::map<std::string, double> signals;
  std::vector<Trial> trials;
  for (size_t i = 0; i < schemes.size(); ++i) {
    Trial& trial = trials.emplace_back(Trial{"--scheme " + schemes[i].name()});
    if (schemes[i].layout().codes->in_words() && flags.encoding.block_size) {
      absl::StrAppend(&trial.label, " --block-size ", *flags.encoding.block_size);
    }
    ASSIGN_OR_RETURN(const TensorScales scales,
                     FindTensorScales(model, plans[i], service, std::identity()));
    for (const files::Plan& plan : PlanShards(model, schemes[i], plans[i], scales)) {
      for (const files::Step& step : plan) {
        absl::StatusOr<Trial::Outcome> outcome = TryStep(step, service, progress, signals);
        if (!outcome.ok()) return files::About(step.tensor.label, outcome.status());
        trial.Add(*std::move(outcome));
      }
    }
  }
  progress.Erase();
  PrintRanking(flags, std::move(trials), warnings);
  return absl::OkStatus();
}

absl::Status RunCompareResult(const Flags& flags) {
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  ASSIGN_OR_RETURN(const Compared original,
                   OpenCompared(flags.inputs[0], flags.from, flags, service));
  ASSIGN_OR_RETURN(const Compared result, OpenCompared(flags.result, "", flags, service));
  std::vector<std::string> names;
  int64_t total = 0;
  for (const auto& [name, tensor] : original.tensors) {
    if (Excluded(flags, names.emplace_back(name))) continue;
    if (!result.tensors.contains(name)) {
      return absl::InvalidArgumentError(
          absl::StrCat(flags.result, " lacks ", tensor.label, "; --skip leaves it out"));
    }
    if (ContentOf(tensor) == files::Content::kCodes && !original.bytes.contains(name)) {
      return absl::InvalidArgumentError(tensor.label +
                                        " is already quantized; name the original first");
    }
    total += result.tensors.at(name).array.data.size;
  }
  RETURN_IF_ERROR(CheckPatterns(flags, names));
  if (total == 0) return absl::InvalidArgumentError(flags.inputs[0] + " has no values to compare");

  Progress progress(total);
  Trial trial{flags.result};
  TensorWarnings found;
  for (const auto& [name, tensor] : result.tensors) {
    if (Excluded(flags, name)) continue;
    if (!original.tensors.contains(name)) {
      found.Add(name, "left out, since the original lacks it");
      continue;
    }
    ASSIGN_OR_RETURN(Loss loss,
                     LossOf(original.tensors.at(name), tensor, service, progress, found));
    if (result.bytes.contains(name)) loss.bytes = result.bytes.at(name);
    trial.Add({tensor.array.name, TypeOf(tensor), loss});
  }
  progress.Erase();
  std::vector<std::string> warnings;
  found.AppendTo(warnings);
  PrintRanking(flags, {std::move(trial)}, warnings);
  return absl::OkStatus();
}

}  // namespace quantwire::cli
