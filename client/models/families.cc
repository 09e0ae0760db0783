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
};

// ./dev checkpoints uses a model of each type in each scheme, and fails if it sees anything else.
constexpr Family kFamilies[] = {
    {"llama", "*"},
};

// From best to worst.
enum class Outcome { kUsual, kDequantized, kUntried, kFails };

Outcome OutcomeOf(const std::string& model_type, const std::string& scheme) {
  for (const auto& [model_types, usual, dequantized] : kFamilies) {
    if (!IsOneOf(model_type, model_types)) continue;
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

Outcome OutcomeOf(const Architecture& architecture, const std::string& scheme) {
  const Outcome outer = OutcomeOf(architecture.model_type, scheme);
  if (!WrapsAnother(architecture)) return outer;
  return std::max(outer, OutcomeOf(architecture.text_model_type, scheme));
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
  const Outcome outcome = OutcomeOf(architecture, scheme.name());
  if (outcome == Outcome::kUntried) {
    return absl::StrCat(family, " was never tried in ", kLoader,
                        "; run the output before you publish it");
  }
  if (outcome == Outcome::kFails) {
    std::vector<std::string> others = Scheme::Names();
    std::erase_if(others,
                  [&](const auto& other) { return OutcomeOf(architecture, other) == outcome; });
    return absl::StrCat(family, " is known to fail in ", kLoader, " as ", scheme.name(),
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
