#include "client/models/layers.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/models/words.h"

namespace quantwire::models {
namespace {

// Each is a list of words. These are last parts of a layer's name, as are those with "proj" in
// them.
constexpr char kLinearLayers[] =
    "dense dense1 dense2 dense_4h_to_h dense_h_to_4h query key value query_key_value qkv "
    "fc1 fc2 fc_in fc_out c_attn c_fc w1 w2 w3 w_0 w_1 w_out wi wi_0 wi_1 wo wk wq_b "
    "Wi Wo Wq Wk Wv Wqkv q k v o q_lin k_lin v_lin out_lin lin1 lin2 "
    "linear linear_1 linear_2 linear_fc1 linear_fc2 input_linear output_linear "
    "per_layer_input_gate wq_a wkv wkv_a_with_mqa wgate";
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

struct SidePartNames {
  const char* what;
  // Shell patterns for any part of a name but the tensor's own.
  const char* patterns;
};

constexpr char kPredictionLayer[] = "a multi-token prediction layer";
// From the models of vLLM 0.35 and SGLang 1.0. The first row that matches names the part.
constexpr SidePartNames kSideParts[] = {
    {"a projector",
     "*projector projectors *_projectors connector aligner abstractor qformer resampler "
     "*_resampler resampler_model mlp1 mlp_AR embed_vision embed_audio language_projection "
     "vision_proj* visual_proj* audio_proj* vision_*adapter audio_*adapter vq_adaptor"},
    {"a merger", "merger *_merger *_merger_list"},
    {"a vision tower",
     "vision vision_tower* vision_model vision_encoder vision_backbone vision_embed* visual "
     "visual_tokenizer vit vit_model vit_downsampler* vpm sam_model qwen2_model image_embed "
     "image_encoder img_processor"},
    {"an audio tower",
     "*audio_tower audio_model audio_encoder audio_embed apm whisper_encoder sound_encoder "
     "speech_encoder"},
    {"a pooler", "pooler"},
    {kPredictionLayer, "mtp mtp_*"},
};

struct FusedNames {
  const char* whole;
  const char* partners;
};

// From the same models' packed_modules_mapping.
constexpr FusedNames kFusions[] = {
    {"qkv_proj", "q_proj k_proj v_proj"},
    {"qkv_proj", "query key value"},
    {"qkv", "q k v"},
    {"gate_up_proj", "gate_proj up_proj"},
    {"gate_up_proj", "w1 w3"},
    {"fused_qkv_a_proj", "q_a_proj kv_a_proj_with_mqa"},
    {"in_proj_qkvz", "in_proj_qkv in_proj_z"},
    {"in_proj_ba", "in_proj_b in_proj_a"},
    {"wk_weights_proj", "wk weights_proj"},
};

bool IsNumber(const std::string& part) { return std::ranges::all_of(part, absl::ascii_isdigit); }

Verdict Leave(const char* reason) { return {Verdict::kLeaveAlone, reason}; }

bool StacksExperts(const TensorInfo& tensor) {
  return tensor.shape.size() > 2 &&
         (absl::StrContains(tensor.name, "expert") || absl::StrContains(tensor.name, "moe"));
}

// Null where it is no side part's.
const char* SidePartNamed(const std::string& part) {
  for (const auto& [what, patterns] : kSideParts) {
    if (MatchesOneOf(part, patterns)) return what;
  }
  return nullptr;
}

}  // namespace

Architecture Architecture::From(const nlohmann::json& config) {
  // A model with several parts keeps the language model's settings apart.
  const auto count = [&](const std::string& key) -> int64_t {
    for (const char* within : {"/text_config/", "/"}) {
      const nlohmann::json::json_pointer path(within + key);
      if (config.contains(path) && config[path].is_number_integer()) return config[path];
    }
    return 0;
  };
  const auto text = [&](const char* key) -> std::string {
    const nlohmann::json::json_pointer path(key);
    return config.contains(path) && config[path].is_string() ? config[path].get<std::string>() : "";
  };
  Architecture architecture{.model_type = text("/model_type"),
                            .text_model_type = text("/text_config/model_type"),
                            .class_name = text("/architectures/0")};
  const int64_t layers = count("num_hidden_layers");
  if (layers > 0 && (count("num_nextn_predict_layers") > 0 || count("num_mtp_modules") > 0)) {
    architecture.first_prediction_layer = layers;
  }
  return architecture;
}

std::string LayerOf(const std::string& name) {
  absl::string_view layer = name;
  return absl::ConsumeSuffix(&layer, ".weight") ? std::string(layer) : "";
}

Verdict Classify(const TensorInfo& tensor, const Architecture& architecture) {
  const std::string layer = LayerOf(tensor.name);
  std::vector<std::string> parts = absl::StrSplit(layer, '.');
  std::erase_if(parts, IsNumber);
  const std::string last = parts.empty() ? "" : parts.back();
  const size_t rank = tensor.shape.size();
  const auto named = [&](const char* word) { return absl::StrContains(tensor.name, word); };

  if (absl::EndsWith(tensor.name, "bias")) return Leave("is a bias");
  if (absl::StrContains(absl::AsciiStrToLower(last), "norm") || absl::StartsWith(last, "ln")) {
    return Leave("is a norm");
  }
  if (StacksExperts(tensor)) {
    return {
        Verdict::kRefuse,
        "holds several experts in one tensor, in an order that is not known for this model_type"};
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
  const std::string& model_type = architecture.model_type;
  if (IsOneOf(model_type, kConv1dModels) && (absl::StartsWith(last, "c_") || last == "q_attn")) {
    return {Verdict::kRefuse, "is a Conv1D layer of " + model_type + ", not a linear one"};
  }
  if (absl::StrContains(last, "proj") || IsOneOf(last, kLinearLayers)) return {};
  return {Verdict::kRefuse, "has a name that is not known as a linear layer's"};
}

std::optional<SidePart> SidePartOf(const std::string& name, const Architecture& architecture) {
  const std::vector<std::string> parts = absl::StrSplit(name, '.');
  for (auto part = parts.begin(); part + 1 < parts.end(); ++part) {
    const auto module = [&] { return absl::StrJoin(parts.begin(), part + 1, "."); };
    if (const char* what = SidePartNamed(*part)) return SidePart{module(), what};
    int64_t number = 0;
    if (architecture.first_prediction_layer && part != parts.begin() && part[-1] == "layers" &&
        absl::SimpleAtoi(*part, &number) && number >= *architecture.first_prediction_layer) {
      return SidePart{module(), kPredictionLayer, /*numbered=*/true};
    }
  }
  return std::nullopt;
}

std::optional<Fusion> FusionOf(const std::string& layer) {
  const std::string parent = layer.substr(0, layer.rfind('.') + 1);
  for (const auto& [whole, partners] : kFusions) {
    if (!IsOneOf(layer.substr(parent.size()), partners)) continue;
    Fusion fusion{parent + whole, Words(partners)};
    for (std::string& partner : fusion.partners) partner.insert(0, parent);
    return fusion;
  }
  return std::nullopt;
}

std::optional<std::string> ExpertsOf(const TensorInfo& tensor) {
  if (tensor.shape.size() < 2) return std::nullopt;
  const std::string kExperts = "experts";
  if (const size_t at = ("." + tensor.name).find("." + kExperts + "."); at != std::string::npos) {
    return tensor.name.substr(0, at) + kExperts;
  }
  if (!StacksExperts(tensor)) return std::nullopt;
  // As Granite's block_sparse_moe.input_linear, which engines load into block_sparse_moe.experts.
  const std::string layer(absl::StripSuffix(tensor.name, ".weight"));
  return layer.substr(0, layer.rfind('.') + 1) + kExperts;
}

std::vector<std::string> HeadAndRouterExpressions() {
  const auto any_of = [](const char* list) { return absl::StrReplaceAll(list, {{" ", "|"}}); };
  return {absl::StrCat("(", any_of(kBareHeads), ")$"),
          absl::StrCat(R"((.*\.)?()", any_of(kHeads), R"()(\..*)?$)"),
          absl::StrCat(R"((.*\.)?()", any_of(kRouters), "|.*router.*)$")};
}

}  // namespace quantwire::models
