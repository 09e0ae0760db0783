#include "client/models/gguf_mixes.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/models/words.h"

namespace quantwire::models {
namespace {

using files::GgmlType;
using files::GgmlTypeNamed;
using enum Role;

constexpr Mix kMixes[] = {
    {"Q2_K", 10, "q2_k"},     {"Q2_K_S", 21, "q2_k", /*needs_importance=*/true},
    {"Q3_K_S", 11, "q3_k"},   {"Q3_K_M", 12, "q3_k"},
    {"Q3_K_L", 13, "q3_k"},   {"Q4_K_S", 14, "q4_k"},
    {"Q4_K_M", 15, "q4_k"},   {"Q5_K_S", 16, "q5_k"},
    {"Q5_K_M", 17, "q5_k"},   {"Q6_K", 18, "q6_k"},
    {"IQ4_NL", 25, "iq4_nl"}, {"IQ4_XS", 30, "iq4_xs"},
    {"Q4_0", 2, "q4_0"},      {"Q4_1", 3, "q4_1"},
    {"Q5_0", 8, "q5_0"},      {"Q5_1", 9, "q5_1"},
    {"Q8_0", 7, "q8_0"},      {"F16", 1, "f16"},
    {"BF16", 32, "bf16"},     {"F32", 0, "f32"},
};
// Each stands for the mix with _M after it.
constexpr char kShortMixNames[] = "Q3_K Q4_K Q5_K";
constexpr char kLackedMixes[] =
    "Q1_0 MXFP4_MOE IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ2_M IQ3_XXS IQ3_XS IQ3_S IQ3_M TQ1_0 TQ2_0 "
    "COPY";

// In these two tables, the first row with a shell pattern that matches a tensor's name holds.
constexpr std::pair<const char*, Role> kRoles[] = {
    {"output.weight", kOutput},
    {"token_embd.weight per_layer_token_embd.weight", kEmbedding},
    {"*attn_v.weight* *attn_qkv.weight* *attn_kv_b.weight*", kValue},
    {"*attn_k.weight*", kKey},
    {"*attn_output.weight*", kAttentionOutput},
    {"*ffn_down*", kDown},
};

constexpr std::pair<const char*, const char*> kKeptTensors[] = {
    {"*_norm.weight*", "is a norm"},
    {"*ffn_gate_inp.weight*", "is a router"},
    {"position_embd.weight token_types.weight *.position_embd* *sam.pos_embd* *.rel_pos* "
     "*attn_rel_b.weight*",
     "encodes positions or token types"},
    {"*ssm_conv1d* *shortconv.conv.weight* *sam.neck.* *sam.net_* *.patch_embd*",
     "is a convolution"},
    {"*altup* *laurel* *per_layer_model_proj* *.patch_merger* *time_mix_first.weight* "
     "*time_mix_[wva][012].weight* *time_mix_g[12].weight* *time_mix_decay_w[12].weight* "
     "*time_mix_lerp_fused.weight*",
     "is a small matrix that llama-quantize keeps"},
};

// Which of a role's tensors a rule is for.
using Layers = bool (*)(Place);
constexpr Layers kEveryLayer = [](Place) { return true; };
constexpr Layers kFirstTwo = [](Place p) { return p.index < 2; };
constexpr Layers kFirstFour = [](Place p) { return p.index < 4; };
constexpr Layers kFirstSixteenth = [](Place p) { return p.index < p.count / 16; };
constexpr Layers kFirstEighth = [](Place p) { return p.index < p.count / 8; };
// The first and the last eighth, and every third between them.
constexpr Layers kSensitive = [](Place p) {
  return kFirstEighth(p) || p.index >= 7 * p.count / 8 || (p.index - p.count / 8) % 3 == 2;
};

struct MixRule {
  Role role;
  // Shell patterns.
  const char* mixes;
  const char* type;
  Layers layers = kEveryLayer;
  // Traits that the model must have, and must not.
  unsigned with = 0;
  unsigned without = 0;
};

// The first rule that applies gives the type.
constexpr MixRule kMixRules[] = {
    {.role = kOutput, .mixes = "*", .type = "q8_0", .with = kFalcon},
    {.role = kOutput, .mixes = "Q8_0", .type = "q8_0"},
    {.role = kOutput, .mixes = "*", .type = "q6_k"},

    {.role = kValue, .mixes = "*", .type = "q8_0", .with = kEightExperts},
    {.role = kValue, .mixes = "Q4_K_M Q5_K_M", .type = "q6_k", .layers = kSensitive},
    {.role = kValue, .mixes = "Q2_K Q3_K_? Q4_K_?", .type = "q5_k", .with = kSeventyBillion},
    {.role = kValue,
     .mixes = "Q2_K_S",
     .type = "q5_k",
     .with = kSeventyBillion | kGroupedAttention},
    {.role = kValue, .mixes = "Q2_K Q2_K_S", .type = "q4_k", .with = kGroupedAttention},
    {.role = kValue, .mixes = "Q2_K", .type = "q3_k"},
    {.role = kValue, .mixes = "Q3_K_M", .type = "q5_k", .layers = kFirstTwo},
    {.role = kValue, .mixes = "Q3_K_M", .type = "q4_k"},
    {.role = kValue, .mixes = "Q3_K_L", .type = "q5_k"},
    {.role = kValue, .mixes = "Q4_K_S", .type = "q5_k", .layers = kFirstFour},
    {.role = kValue, .mixes = "IQ4_*", .type = "q5_k", .with = kGroupedAttention},

    {.role = kKey, .mixes = "*", .type = "q8_0", .with = kEightExperts},

    {.role = kAttentionOutput, .mixes = "Q3_K_L", .type = "q4_k", .with = kFalcon},
    {.role = kAttentionOutput,
     .mixes = "Q2_K Q3_K_S Q3_K_M Q4_K_? IQ4_*",
     .type = "q5_k",
     .with = kEightExperts,
     .without = kFalcon},
    {.role = kAttentionOutput, .mixes = "Q2_K", .type = "q3_k", .without = kFalcon},
    {.role = kAttentionOutput, .mixes = "Q3_K_M", .type = "q4_k", .without = kFalcon},
    {.role = kAttentionOutput, .mixes = "Q3_K_L", .type = "q5_k", .without = kEightExperts},

    {.role = kDown, .mixes = "Q2_K", .type = "q3_k"},
    {.role = kDown, .mixes = "Q2_K_S", .type = "q4_k", .layers = kFirstEighth},
    {.role = kDown, .mixes = "Q3_K_M", .type = "q5_k", .layers = kFirstSixteenth},
    {.role = kDown, .mixes = "Q3_K_M", .type = "q4_k", .layers = kSensitive},
    {.role = kDown, .mixes = "Q3_K_M", .type = "q4_k", .without = kFalcon},
    {.role = kDown, .mixes = "Q3_K_L", .type = "q4_k", .with = kFalcon},
    {.role = kDown, .mixes = "Q3_K_L", .type = "q5_k"},
    {.role = kDown, .mixes = "Q4_K_S", .type = "q5_k", .layers = kFirstEighth, .without = kFalcon},
    {.role = kDown, .mixes = "Q4_K_M", .type = "q6_k", .layers = kFirstSixteenth},
    {.role = kDown, .mixes = "Q4_K_M", .type = "q5_k", .layers = kSensitive, .with = kFalcon},
    {.role = kDown, .mixes = "Q4_K_M Q5_K_M", .type = "q6_k", .layers = kSensitive},
    {.role = kDown,
     .mixes = "IQ4_*",
     .type = "q5_k",
     .layers = kFirstEighth,
     .without = kHasImportance},
    {.role = kDown,
     .mixes = "Q4_0",
     .type = "q4_1",
     .layers = kFirstEighth,
     .with = kHasImportance},
    {.role = kDown,
     .mixes = "Q5_0",
     .type = "q5_1",
     .layers = kFirstEighth,
     .with = kHasImportance},
};

// For rows that 256 does not divide. If 32 does not either, it is f16.
constexpr std::pair<std::string_view, std::string_view> kFallbacks[] = {
    {"q2_k", "q4_0"}, {"q3_k", "q4_0"}, {"q4_k", "q5_0"},
    {"q5_k", "q5_1"}, {"q6_k", "q8_0"}, {"iq4_xs", "iq4_nl"},
};

// llama.cpp goes by the layers, not by the number of weights.
struct SeventyBillion {
  const char* architectures;
  int64_t layers;
  // The first Llama of 65 billion has as many layers, but no shared heads.
  bool needs_shared_heads = false;
};

constexpr SeventyBillion kSeventyBillions[] = {
    {"llama llama-embed", 80, /*needs_shared_heads=*/true},
    {"qwen2 deci olmo", 80},
    {"jais2", 68},
};

constexpr char kArchitectures[] =
    "llama llama4 deci falcon grok gpt2 gptj gptneox mpt baichuan starcoder refact bert "
    "modern-bert nomic-bert nomic-bert-moe neo-bert jina-bert-v2 jina-bert-v3 eurobert bloom "
    "stablelm qwen qwen2 qwen2moe qwen2vl qwen3 qwen3moe qwen3next qwen3vl qwen3vlmoe qwen35 "
    "qwen35moe phi2 phi3 phimoe plamo plamo2 plamo3 codeshell orion internlm2 minicpm minicpm3 "
    "gemma gemma2 gemma3 gemma3n gemma4 gemma-embedding starcoder2 mamba mamba2 jamba falcon-h1 "
    "xverse command-r cohere2 dbrx olmo olmo2 olmoe openelm arctic deepseek deepseek2 "
    "deepseek2-ocr chatglm glm4 glm4moe glm-dsa bitnet t5 t5encoder jais jais2 nemotron "
    "nemotron_h nemotron_h_moe exaone exaone4 exaone-moe rwkv6 rwkv6qwen2 rwkv7 arwkv7 granite "
    "granitemoe granitehybrid chameleon wavtokenizer-dec plm bailingmoe bailingmoe2 dots1 arcee "
    "afmoe ernie4_5 ernie4_5-moe hunyuan-moe hunyuan-dense hunyuan_vl smollm3 gpt-oss lfm2 "
    "lfm2moe dream smallthinker llada llada-moe seed_oss grovemoe apertus minimax-m2 cogvlm rnd1 "
    "pangu-embedded mistral3 mistral4 paddleocr mimo2 step35 llama-embed maincoder kimi-linear";

// As llama.cpp reads them: 32 bits, unsigned.
constexpr int64_t kMaxSetting = UINT32_MAX;

}  // namespace

absl::StatusOr<const Mix*> Mix::Find(const std::string& name) {
  std::string upper = absl::AsciiStrToUpper(name);
  if (IsOneOf(upper, kShortMixNames)) upper += "_M";
  const Mix* mix = std::ranges::find(kMixes, upper, &Mix::name);
  if (uint32_t number = 0; absl::SimpleAtoi(name, &number)) {
    mix = std::ranges::find(kMixes, number, &Mix::file_type);
  }
  if (mix != std::end(kMixes)) return mix;
  return absl::InvalidArgumentError(absl::StrCat(
      IsOneOf(upper, kLackedMixes) ? upper + " is a scheme of llama-quantize that quantwire lacks"
                                   : "there is no scheme \"" + name + "\" for GGUF",
      "; those for GGUF are ", absl::StrJoin(Names(), ", ")));
}

std::vector<std::string> Mix::Names() {
  std::vector<std::string> names;
  for (const Mix& mix : kMixes) names.emplace_back(mix.name);
  return names;
}

bool Mix::IsKnown(const std::string& name) {
  return Find(name).ok() || IsOneOf(absl::AsciiStrToUpper(name), kLackedMixes);
}

Role RoleOf(const std::string& name) {
  for (const auto& [patterns, role] : kRoles) {
    if (MatchesOneOf(name, patterns)) return role;
  }
  return kOther;
}

const char* WhyKept(const files::GgufTensor& tensor) {
  if (tensor.name.ends_with("bias")) return "is a bias";
  for (const auto& [patterns, reason] : kKeptTensors) {
    if (MatchesOneOf(tensor.name, patterns)) return reason;
  }
  const bool matrix = tensor.Trimmed().size() >= 2 && tensor.data.size > 0;
  return matrix && tensor.name.ends_with("weight") ? nullptr : "is not a matrix of weights";
}

absl::StatusOr<Hyperparameters> Hyperparameters::Of(const files::Gguf& model) {
  const auto lacks = [&](const std::string& key) {
    return absl::InvalidArgumentError(
        absl::StrCat(model.path, " is not a language model: it has no ", key));
  };
  const std::optional<std::string> architecture = model.metadata.Text("general.architecture");
  if (!architecture) return lacks("general.architecture");
  const auto setting = [&](const char* key) -> std::optional<int64_t> {
    const std::optional<int64_t> value = model.metadata.Integer(*architecture + key);
    return value >= 0 && value <= kMaxSetting ? value : std::nullopt;
  };
  const std::optional<int64_t> layers = setting(".block_count");
  if (!layers) return lacks(*architecture + ".block_count");
  const int64_t heads = setting(".attention.head_count").value_or(0);
  return Hyperparameters{.architecture = *architecture,
                         .layers = *layers,
                         .experts = setting(".expert_count").value_or(0),
                         .heads = heads,
                         .key_value_heads = setting(".attention.head_count_kv").value_or(heads)};
}

unsigned Hyperparameters::Traits() const {
  const auto fits = [this](const SeventyBillion& row) {
    return IsOneOf(architecture, row.architectures) && layers == row.layers &&
           (!row.needs_shared_heads || heads != key_value_heads);
  };
  unsigned traits = 0;
  if (architecture == "falcon") traits |= kFalcon;
  if (experts == 8) traits |= kEightExperts;
  if (key_value_heads > 0 && heads / key_value_heads >= 4) traits |= kGroupedAttention;
  if (std::ranges::any_of(kSeventyBillions, fits)) traits |= kSeventyBillion;
  return traits;
}

bool Hyperparameters::IsKnown() const { return IsOneOf(architecture, kArchitectures); }

const GgmlType& TypeInMix(const Mix& mix, unsigned traits, Role role, Place place,
                          int64_t row_length) {
  const GgmlType& base = *GgmlTypeNamed(mix.base);
  if (role == kOutput && row_length % base.block_length != 0) return *GgmlTypeNamed("q8_0");
  for (const MixRule& rule : kMixRules) {
    if (rule.role == role && (traits & rule.with) == rule.with && (traits & rule.without) == 0 &&
        rule.layers(place) && MatchesOneOf(std::string(mix.name), rule.mixes)) {
      return *GgmlTypeNamed(rule.type);
    }
  }
  return base;
}

const GgmlType* FittingType(const GgmlType& type, int64_t row_length) {
  if (row_length % type.block_length == 0) return &type;
  for (const auto& [wanted, name] : kFallbacks) {
    if (wanted != type.name) continue;
    const GgmlType* fallback = GgmlTypeNamed(name);
    return row_length % fallback->block_length == 0 ? fallback : GgmlTypeNamed("f16");
  }
  return nullptr;
}

bool TakesImportance(const GgmlType& type) { return type.quantized() && type.name != "q8_0"; }

}  // namespace quantwire::models
