#include "client/cli/layers.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace quantwire::cli {
namespace {

// Each is a list of words. These are last parts of a layer's name, as are those with "proj" in
// them.
constexpr char kLinearLayers[] =
    "dense dense1 dense2 dense_4h_to_h dense_h_to_4h query key value query_key_value qkv "
    "fc1 fc2 fc_in fc_out c_attn c_fc w1 w2 w3 w_0 w_1 w_out wi wi_0 wi_1 wo wk wq_b "
    "Wi Wo Wq Wk Wv Wqkv q k v o q_lin k_lin v_lin out_lin lin1 lin2 "
    "linear linear_1 linear_2 linear_fc1 linear_fc2 input_linear output_linear "
    "per_layer_input_gate";
constexpr char kEmbeddings[] = "wte wpe shared relative_attention_bias";
constexpr char kRouters[] = "gate shared_expert_gate";
// Any part of a layer's name.
constexpr char kHeads[] =
    "lm_head lm_heads generator_lm_head embed_out output_projection proj_out vocab_projector "
    "vocab_transform head cls classifier pre_classifier score qa_outputs";
// A layer's whole name.
constexpr char kBareHeads[] = "lm_head decoder output";
// Values of model_type. Other models have linear layers of the same names.
constexpr char kConv1dModels[] = "gpt2 gpt-sw3 openai-gpt imagegpt decision_transformer clvp";

// Starts a regular expression in the config.
constexpr char kAnyPrefix[] = R"(re:(.*\.)?)";

bool IsOneOf(const std::string& word, const char* list) {
  return std::ranges::count(std::vector<std::string>(absl::StrSplit(list, ' ')), word) != 0;
}

Verdict Leave(const char* reason) { return {Verdict::kLeaveAlone, reason}; }

}  // namespace

std::string LayerOf(const std::string& name) {
  absl::string_view layer = name;
  return absl::ConsumeSuffix(&layer, ".weight") ? std::string(layer) : "";
}

Verdict Classify(const StoredArray& array, const std::string& model_type) {
  const std::string layer = LayerOf(array.name);
  std::vector<std::string> parts = absl::StrSplit(layer, '.');
  std::erase_if(parts,
                [](const auto& part) { return std::ranges::all_of(part, absl::ascii_isdigit); });
  const std::string last = parts.empty() ? "" : parts.back();
  const size_t rank = array.shape.size();
  const auto named = [&](const char* word) { return absl::StrContains(array.name, word); };

  if (absl::EndsWith(array.name, "bias")) return Leave("is a bias");
  if (absl::StrContains(absl::AsciiStrToLower(last), "norm") || absl::StartsWith(last, "ln")) {
    return Leave("is a norm");
  }
  if (rank > 2 && (named("expert") || named("moe"))) {
    return {Verdict::kRefuse, "holds several experts in one tensor"};
  }
  if (layer.empty() || rank < 2) return Leave("is not a layer's matrix");
  const auto in_head = [](const std::string& part) { return IsOneOf(part, kHeads); };
  if (std::ranges::any_of(parts, in_head) || IsOneOf(layer, kBareHeads)) {
    return Leave("is in the output head");
  }
  if (absl::StrContains(last, "embed") || IsOneOf(last, kEmbeddings))
    return Leave("is an embedding");
  if (named("router") || IsOneOf(last, kRouters)) return Leave("is a router");
  if (rank > 2) {
    if (named("conv") || named("embed")) return Leave("is a convolution");
    return {Verdict::kRefuse, absl::StrCat("has ", rank, " axes, where a linear layer has 2")};
  }
  if (IsOneOf(model_type, kConv1dModels) && (absl::StartsWith(last, "c_") || last == "q_attn")) {
    return {Verdict::kRefuse, "is a Conv1D layer of " + model_type + ", not a linear one"};
  }
  if (absl::StrContains(last, "proj") || IsOneOf(last, kLinearLayers)) return {};
  return {Verdict::kRefuse, "has a name that is not known as a linear layer's"};
}

std::vector<std::string> IgnoredByKind() {
  const auto any_of = [](const char* list) { return absl::StrReplaceAll(list, {{" ", "|"}}); };
  std::vector<std::string> entries = absl::StrSplit(kBareHeads, ' ');
  entries.push_back(absl::StrCat(kAnyPrefix, "(", any_of(kHeads), R"()(\..*)?$)"));
  entries.push_back(absl::StrCat(kAnyPrefix, "(", any_of(kRouters), "|.*router.*)$"));
  return entries;
}

std::optional<std::string> IgnoredByPattern(const std::string& pattern,
                                            const std::set<std::string>& quantized) {
  const std::string glob(absl::StripSuffix(pattern, ".weight"));
  const auto covered = [&](const std::string& weight) {
    const std::string layer = LayerOf(weight);
    return fnmatch(glob.c_str(), layer.c_str(), 0) == 0 ||
           fnmatch(("*." + glob).c_str(), layer.c_str(), 0) == 0;
  };
  const bool plain = glob.find_first_of(R"([]\(){}|+^$)") == std::string::npos;
  if (!plain || std::ranges::any_of(quantized, covered)) return std::nullopt;
  return absl::StrCat(kAnyPrefix,
                      absl::StrReplaceAll(glob, {{".", R"(\.)"}, {"*", ".*"}, {"?", "."}}), "$");
}

}  // namespace quantwire::cli
