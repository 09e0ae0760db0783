#include "client/models/checkpoint_plan.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/models/families.h"
#include "client/models/ignore.h"
#include "client/models/layers.h"
#include "client/models/loader_names.h"
#include "client/models/shared_scales.h"
#include "common/status_macros.h"

namespace quantwire::models {
namespace {

// SGLang's name for a numbered multi-token prediction layer.
constexpr char kDraftDecoder[] = "model.decoder";
// AutoModel gives an encoder one, even where the checkpoint has none.
constexpr char kPooler[] = "pooler";

struct Decision {
  const TensorInfo* tensor;
  Verdict verdict;
  std::optional<SidePart> part;
  // Whether only the user's patterns keep it from being quantized.
  bool skipped = false;

  bool quantized() const { return verdict.kind == Verdict::kLinear; }
};

absl::Status CheckQuantizable(const TensorInfo& weight) {
  const std::string& dtype = weight.dtype;
  std::string fault;
  if (dtype != "float16" && dtype != "bfloat16" && dtype != "float32") {
    fault = "is already quantized, to " + dtype;
  }
  if (dtype == "float64") fault = "is float64, which the layout has no scales for; cast it first";
  if (std::ranges::count(weight.shape, 0) != 0) {
    fault = "is empty, as in a model saved without its weights";
  }
  return fault.empty() ? absl::OkStatus() : absl::InvalidArgumentError(weight.label + " " + fault);
}

std::vector<Decision> Decide(const Checkpoint& checkpoint, const Architecture& architecture) {
  std::vector<Decision> decisions;
  decisions.reserve(checkpoint.entries.size());
  for (const auto& [tensor, excluded] : checkpoint.entries) {
    decisions.push_back(
        {&tensor, Classify(tensor, architecture), SidePartOf(tensor.name, architecture)});
  }
  // A model that is nothing but a tower has no side parts.
  const bool has_language_part = std::ranges::any_of(
      decisions, [](const Decision& decision) { return decision.quantized() && !decision.part; });
  for (size_t i = 0; i < decisions.size(); ++i) {
    auto& [tensor, verdict, part, skipped] = decisions[i];
    if (!has_language_part) part.reset();
    if (const auto& excluded = checkpoint.entries[i].excluded) {
      skipped = verdict.kind != Verdict::kLeaveAlone && tensor->shape.size() == 2;
      verdict = {Verdict::kLeaveAlone, *excluded};
    } else if (part && verdict.kind != Verdict::kLeaveAlone &&
               !(checkpoint.chosen && verdict.kind == Verdict::kLinear)) {
      verdict = {Verdict::kLeaveAlone, absl::StrCat("is in ", part->what)};
    }
  }
  return decisions;
}

// That transformers will not take a skipped layer for a quantized one.
absl::Status CheckSkips(const std::vector<Decision>& decisions, const Architecture& architecture,
                        const Scheme& scheme) {
  std::set<std::string> quantized_modules;
  for (const Decision& decision : decisions) {
    if (!decision.quantized()) continue;
    if (decision.part) quantized_modules.insert(decision.part->module);
    if (const auto experts = ExpertsOf(*decision.tensor)) quantized_modules.insert(*experts);
  }
  const Codes& codes = *scheme.layout().codes;
  const bool float8 = codes.type == std::string_view("float") && codes.bits == 8;
  for (const auto& [tensor, verdict, part, skipped] : decisions) {
    if (!skipped || (part && !quantized_modules.contains(part->module))) continue;
    const char* cause = nullptr;
    if (!LoadedName(tensor->name, architecture)) {
      cause = "renames the layers of this model_type, and would not find it among those to ignore";
    } else if (const auto experts = ExpertsOf(*tensor); experts && MergesExperts(architecture)) {
      if (!float8) cause = "looks for packed codes in every expert of this model_type";
      if (quantized_modules.contains(*experts))
        cause = "merges it with the other experts of its layer";
    }
    if (cause == nullptr) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        tensor->label, " ", verdict.reason, ", but cannot be left alone: transformers ", cause));
  }
  return absl::OkStatus();
}

LayerNames NamesOf(const std::vector<Decision>& decisions, const Architecture& architecture) {
  LayerNames names;
  for (const Decision& decision : decisions) {
    const TensorInfo& tensor = *decision.tensor;
    const std::optional<std::string> experts = ExpertsOf(tensor);
    const std::string layer = tensor.shape.size() == 2 ? LayerOf(tensor.name) : "";
    std::set<std::string>& side = decision.quantized() ? names.quantized : names.plain;
    const std::string loaded = LoadedName(layer, architecture).value_or(layer);
    if (!layer.empty()) side.insert({layer, loaded});
    if (const auto fusion = FusionOf(layer); fusion && !experts) side.insert(fusion->layer);
    if (decision.quantized()) continue;
    // A loader may add or drop a prefix, as when it takes a model without its head.
    if (decision.skipped && !experts) names.plain_modules.insert({layer, loaded});
    if (experts) names.plain_modules.insert(*experts);
    if (decision.part) names.plain_modules.insert(decision.part->module);
    if (decision.part && decision.part->numbered) names.plain_modules.insert(kDraftDecoder);
  }
  const auto in_pooler = [](const std::string& layer) { return absl::StrContains(layer, kPooler); };
  if (std::ranges::none_of(names.quantized, in_pooler)) names.plain_modules.insert(kPooler);
  return names;
}

// One warning stands for all those that differ from it only in the numbers of their layers.
class Warnings {
 public:
  void Add(const std::string& text) {
    std::string kind = text;
    std::erase_if(kind, absl::ascii_isdigit);
    ++kinds_.try_emplace(kind, text, 0).first->second.second;
  }

  std::vector<std::string> List() const {
    std::vector<std::string> list;
    for (const auto& [kind, first] : kinds_) {
      const auto& [text, count] = first;
      list.push_back(count == 1 ? text : absl::StrCat(text, " (and ", count - 1, " more like it)"));
    }
    return list;
  }

 private:
  std::map<std::string, std::pair<std::string, int64_t>> kinds_;
};

void WarnOfSplitFusions(const std::vector<Decision>& decisions, const LayerNames& names,
                        Warnings& warnings) {
  // For each module of experts, one of its quantized tensors.
  std::map<std::string, std::string> quantized_experts;
  for (const Decision& decision : decisions) {
    const auto experts = ExpertsOf(*decision.tensor);
    if (experts && decision.quantized()) quantized_experts.emplace(*experts, decision.tensor->name);
  }
  for (const Decision& decision : decisions) {
    const std::string layer = LayerOf(decision.tensor->name);
    if (decision.quantized() || !names.plain.contains(layer)) continue;
    std::vector<std::string> partners;
    if (const auto experts = ExpertsOf(*decision.tensor)) {
      if (const auto one = quantized_experts.find(*experts); one != quantized_experts.end()) {
        partners = {LayerOf(one->second), "the rest of " + *experts};
      }
    } else if (const auto fusion = FusionOf(layer)) {
      std::ranges::copy_if(fusion->partners, std::back_inserter(partners),
                           [&](const std::string& name) { return names.quantized.contains(name); });
    }
    if (partners.empty()) continue;
    warnings.Add(absl::StrCat(layer, " is left alone, but not ", absl::StrJoin(partners, " and "),
                              ", with which vLLM and SGLang fuse it; they load the model only if ",
                              "all or none of these are quantized"));
  }
}

std::vector<std::string> WarningsOf(const std::vector<Decision>& decisions,
                                    const LayerNames& names) {
  Warnings warnings;
  WarnOfSplitFusions(decisions, names, warnings);
  std::set<std::string> parts;
  for (const Decision& decision : decisions) {
    if (decision.quantized() && decision.part && parts.insert(decision.part->module).second) {
      warnings.Add(
          absl::StrCat("--include quantizes layers of ", decision.part->module, ", ",
                       decision.part->what, ", which vLLM and SGLang may read as if it ",
                       "were not quantized, and transformers may fail on, or load only with ",
                       "CompressedTensorsConfig(dequantize=True); --skip leaves it alone"));
    }
  }
  return warnings.List();
}

}  // namespace

absl::StatusOr<CheckpointPlan> PlanCheckpoint(const Checkpoint& checkpoint, const Scheme& scheme) {
  const Architecture architecture = Architecture::From(checkpoint.config);
  const std::vector<Decision> decisions = Decide(checkpoint, architecture);
  CheckpointPlan plan;
  std::vector<const TensorInfo*> weights;
  for (const auto& [tensor, verdict, part, skipped] : decisions) {
    if (verdict.kind == Verdict::kRefuse) {
      return absl::InvalidArgumentError(absl::StrCat(
          tensor->label, " ", verdict.reason,
          ", so the compressed-tensors layout cannot describe it; --skip leaves it as it is"));
    }
    if (verdict.kind == Verdict::kLeaveAlone) {
      plan.left_alone.push_back({tensor->name, verdict.reason});
      continue;
    }
    RETURN_IF_ERROR(CheckQuantizable(*tensor));
    weights.push_back(tensor);
    plan.quantized.insert(tensor->name);
  }
  if (weights.empty()) {
    return absl::InvalidArgumentError(checkpoint.label + " has no linear layer to quantize" +
                                      (checkpoint.chosen || !checkpoint.skip.empty()
                                           ? " among the tensors that the patterns choose"
                                           : ""));
  }
  RETURN_IF_ERROR(scheme.CheckWidths(weights));
  RETURN_IF_ERROR(CheckSkips(decisions, architecture, scheme));
  const LayerNames names = NamesOf(decisions, architecture);
  plan.config = checkpoint.config;
  plan.config["quantization_config"] = scheme.Config(IgnoreList(names, checkpoint.skip));
  if (scheme.layout().codes->has_tensor_scale()) {
    std::set<std::string> all;
    for (const Decision& decision : decisions) all.insert(decision.tensor->name);
    plan.sharing_scales = SharingScales(all, plan.quantized);
  }
  plan.warnings = WarningsOf(decisions, names);
  const Loading loading{.architecture = architecture,
                        .path = checkpoint.output,
                        .dtype = checkpoint.dtype.empty() ? weights[0]->dtype : checkpoint.dtype,
                        .sentences = checkpoint.sentences,
                        .experts = std::ranges::any_of(weights, [](const TensorInfo* weight) {
                          return ExpertsOf(*weight).has_value();
                        })};
  for (const auto& warning : {scheme.Warning(weights), LoadingWarning(loading, scheme)}) {
    if (warning) plan.warnings.push_back(*warning);
  }
  return plan;
}

}  // namespace quantwire::models
