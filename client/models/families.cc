#include "client/models/families.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/models/words.h"

namespace quantwire::models {
namespace {

constexpr char kLoader[] = "transformers 5.21";

struct Family {
  const char* model_types;
  // Shell patterns for the schemes that run as the model is usually loaded, and for those that run
  // once it is dequantized as it loads. The other schemes fail.
  const char* usual;
  const char* dequantized = "";
  // Whether every scheme fails once an expert is quantized.
  bool only_plain_experts = false;
};

// ./dev checkpoints uses a model of each type in each scheme, and fails if it sees anything else.
constexpr Family kFamilies[] = {
    {"llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 opt gpt_neox starcoder2 "
     "llama4_text",
     "*"},
    {"llava gemma3 qwen2_vl qwen2_5_vl qwen3_vl llama4", "*"},
    {"bert roberta xlm-roberta distilbert vit", "*"},
    {"mixtral phimoe qwen2_moe qwen3_moe qwen3_5_moe qwen3_5_moe_text deepseek_v3",
     "fp8_dynamic w8a16 w4a16 mxfp4a16"},
    {"qwen3_vl_moe gemma4 gemma4_text gpt_oss", "*", "", /*only_plain_experts=*/true},
    {"falcon gpt_bigcode mamba modernbert", "fp8_dynamic fp8_block w8a8 mxfp8a16"},
    {"whisper", "", "*"},
    {"t5 siglip", "", "fp8_dynamic fp8_block w8a8 mxfp8a16"},
    {"dinov2", ""},
};

// From best to worst.
enum class Outcome { kUsual, kDequantized, kUntried, kFails };

Outcome OutcomeOf(const std::string& model_type, const std::string& scheme, bool experts) {
  for (const auto& [model_types, usual, dequantized, only_plain_experts] : kFamilies) {
    if (!IsOneOf(model_type, model_types)) continue;
    if (experts && only_plain_experts) return Outcome::kFails;
    if (MatchesOneOf(scheme, usual)) return Outcome::kUsual;
    return MatchesOneOf(scheme, dequantized) ? Outcome::kDequantized : Outcome::kFails;
  }
  return Outcome::kUntried;
}

// A wrapper such as llava may hold any language model. Other models name theirs after themselves.
bool WrapsAnother(const Architecture& architecture) {
  const std::string& inner = architecture.text_model_type;
  return !inner.empty() && !inner.starts_with(architecture.model_type);
}

Outcome OutcomeOf(const Architecture& architecture, const std::string& scheme, bool experts) {
  const Outcome outer = OutcomeOf(architecture.model_type, scheme, experts);
  if (!WrapsAnother(architecture)) return outer;
  return std::max(outer, OutcomeOf(architecture.text_model_type, scheme, experts));
}

// As a string of Python.
std::string Quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string LineThatLoads(const Loading& loading, const std::vector<std::string>& arguments) {
  const std::string rest = absl::StrJoin(arguments, ", ");
  if (loading.sentences) {
    return absl::StrCat("sentence_transformers.SentenceTransformer(", Quoted(loading.path),
                        ", model_kwargs=dict(", rest, "))");
  }
  const std::string& name = loading.architecture.class_name;
  const auto in_name = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return absl::StrCat("transformers.",
                      !name.empty() && std::ranges::all_of(name, in_name) ? name : "AutoModel",
                      ".from_pretrained(", Quoted(loading.path), ", ", rest, ")");
}

}  // namespace

std::optional<std::string> LoadingWarning(const Loading& loading, const Scheme& scheme) {
  const Architecture& architecture = loading.architecture;
  std::string family = "a model of the type " + Quoted(architecture.model_type);
  if (WrapsAnother(architecture)) family += " around " + Quoted(architecture.text_model_type);
  const Outcome outcome = OutcomeOf(architecture, scheme.name(), loading.experts);
  if (outcome == Outcome::kUntried) {
    return absl::StrCat(family, " was never tried in ", kLoader,
                        "; run the output before you publish it");
  }
  if (outcome == Outcome::kFails) {
    const std::string failing =
        absl::StrCat(family, " is known to fail in ", kLoader, " as ", scheme.name());
    if (OutcomeOf(architecture, scheme.name(), /*experts=*/false) != outcome) {
      return failing +
             ", which loads its experts only unquantized; --skip '*.experts.*' leaves them so";
    }
    std::vector<std::string> others = Scheme::Names();
    std::erase_if(others, [&](const std::string& other) {
      return OutcomeOf(architecture, other, loading.experts) == outcome;
    });
    return absl::StrCat(failing,
                        others.empty() ? ", as in every scheme" : "; it was seen to run as ",
                        absl::StrJoin(others, ", "));
  }
  std::vector<std::string> arguments;
  // These codes come back as bfloat16, whatever the rest of the model is.
  if (scheme.layout().codes->scale != nullptr && loading.dtype != "bfloat16") {
    arguments.emplace_back(R"(dtype="bfloat16")");
  }
  // sentence-transformers goes past the hook that would dequantize the model at its first use.
  if (outcome == Outcome::kDequantized || loading.sentences) {
    arguments.emplace_back(
        "quantization_config=transformers.CompressedTensorsConfig(dequantize=True)");
  }
  if (arguments.empty()) return std::nullopt;
  return absl::StrCat("in ", kLoader, " the output fails when it is loaded as usual; this works: ",
                      LineThatLoads(loading, arguments));
}

}  // namespace quantwire::models
