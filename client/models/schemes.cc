#include "client/models/schemes.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/models/words.h"

namespace quantwire::models {

struct SchemeFacts {
  const char* name;
  Layout layout;
  // Whether activations get the same codes at run time, in groups as wide as the weights'.
  bool activations = false;
};

namespace {

using Json = nlohmann::json;

constexpr SchemeFacts kSchemes[] = {
    {"fp8_dynamic", {&kFloat8Codes}, /*activations=*/true},
    {"fp8_block", {&kFloat8Codes, 128, 128}, /*activations=*/true},
    {"w8a8", {&kInt8Codes}, /*activations=*/true},
    {"w8a16", {&kPacked8Codes, 1, 128}},
    {"w4a16", {&kPacked4Codes, 1, 128}},
    {"w4a16_asym", {&kPacked4Codes, 1, 128, /*symmetric=*/false}},
    {"nvfp4a16", {&kNvfp4Codes, 1, kNvfp4Codes.group}},
    {"mxfp4a16", {&kMxfp4Codes, 1, kMxfp4Codes.group}},
    {"mxfp8a16", {&kMxfp8Codes, 1, kMxfp8Codes.group}},
};

// Scripts read the settings of these under "group_0". The others' are under their own names, as
// llm-compressor has them.
constexpr char kInGroupZero[] = "fp8_dynamic w8a8 w4a16";

// The groups that the Marlin kernels of vLLM and SGLang take, smallest first.
constexpr int64_t kMarlinBlockSizes[] = {32, 64, 128};
// The release of compressed-tensors whose layout this is.
constexpr char kLayoutVersion[] = "0.20.1";

std::string MarlinRule() {
  return "the Marlin kernels of vLLM and SGLang take only groups of " +
         absl::StrJoin(kMarlinBlockSizes, ", ");
}

const TensorInfo* Undivided(const std::vector<const TensorInfo*>& weights, int64_t size) {
  const auto found = std::ranges::find_if(
      weights, [&](const TensorInfo* weight) { return weight->shape[1] % size != 0; });
  return found == weights.end() ? nullptr : *found;
}

Json WeightSettings(const Layout& layout) {
  const Codes& codes = *layout.codes;
  Json settings = {{"num_bits", codes.bits}, {"type", codes.type},
                   {"strategy", "channel"},  {"symmetric", layout.symmetric},
                   {"group_size", nullptr},  {"dynamic", false}};
  if (layout.height > 1) {
    settings["strategy"] = "block";
    settings["block_structure"] = {layout.height, layout.width};
  } else if (layout.width > 0) {
    settings["strategy"] = codes.has_tensor_scale() ? "tensor_group" : "group";
    settings["group_size"] = layout.width;
  }
  if (codes.scale != nullptr) settings["scale_dtype"] = absl::StrCat("torch.", codes.scale);
  return settings;
}

Json ActivationSettings(const Layout& layout) {
  Json settings = WeightSettings({layout.codes, 1, layout.width});
  settings["dynamic"] = true;
  if (layout.width == 0) settings["strategy"] = "token";
  return settings;
}

}  // namespace

std::vector<std::string> Scheme::Names() {
  std::vector<std::string> names;
  for (const SchemeFacts& facts : kSchemes) names.emplace_back(facts.name);
  return names;
}

absl::StatusOr<Scheme> Scheme::Find(const std::string& name, std::optional<int64_t> block_size) {
  const std::string lower = absl::AsciiStrToLower(name);
  const SchemeFacts* found = std::ranges::find(kSchemes, lower, &SchemeFacts::name);
  if (found == std::end(kSchemes)) return absl::InvalidArgumentError("there is no scheme " + name);
  Layout layout = found->layout;
  if (block_size && !layout.codes->in_words()) {
    return absl::InvalidArgumentError("--block-size is for w4a16, w4a16_asym and w8a16; " + lower +
                                      " has groups of its own");
  }
  if (block_size && *block_size <= 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("--block-size is ", *block_size, ", but must be positive"));
  }
  layout.width = block_size.value_or(layout.width);
  return Scheme(*found, layout);
}

std::string Scheme::name() const { return facts_->name; }

absl::Status Scheme::CheckWidths(const std::vector<const TensorInfo*>& weights) const {
  const Codes& codes = *layout_.codes;
  const auto invalid = [](const TensorInfo& weight, const auto&... cause) {
    return absl::InvalidArgumentError(
        absl::StrCat(weight.label, " has rows of ", weight.shape[1], ", ", cause...));
  };
  const int64_t unit = codes.in_words() ? 32 / codes.bits : std::max<int64_t>(codes.group, 1);
  if (const TensorInfo* weight = Undivided(weights, unit)) {
    return invalid(*weight, "but ", name(), " needs a multiple of ", unit,
                   "; --skip it, or use another scheme");
  }
  const TensorInfo* misfit = codes.in_words() ? Undivided(weights, layout_.width) : nullptr;
  if (misfit == nullptr) return absl::OkStatus();
  if (const TensorInfo* weight = Undivided(weights, kMarlinBlockSizes[0])) {
    return invalid(*weight, "but ", MarlinRule(), "; --skip it, or use another scheme");
  }
  int64_t fits = 0;
  for (const int64_t size : kMarlinBlockSizes) {
    if (Undivided(weights, size) == nullptr) fits = size;
  }
  return invalid(*misfit, "which groups of ", layout_.width, " do not divide; --block-size ", fits,
                 " divides those of every layer");
}

std::optional<std::string> Scheme::Warning(const std::vector<const TensorInfo*>& weights) const {
  if (layout_.codes->in_words() && std::ranges::count(kMarlinBlockSizes, layout_.width) == 0) {
    return absl::StrCat("--block-size is ", layout_.width, ", but ", MarlinRule());
  }
  if (!facts_->activations || layout_.width == 0) return std::nullopt;
  const TensorInfo* weight = Undivided(weights, layout_.width);
  if (weight == nullptr) return std::nullopt;
  return absl::StrCat(weight->name, " has rows of ", weight->shape[1],
                      ", so transformers fails to ", "run the model: ", name(),
                      " takes activations in groups of ", layout_.width,
                      ". fp8_dynamic takes any rows");
}

Json Scheme::Config(const std::vector<std::string>& ignore) const {
  const Json group = {
      {"targets", Json::array({"Linear"})},
      {"format", layout_.codes->format},
      {"weights", WeightSettings(layout_)},
      {"input_activations", facts_->activations ? ActivationSettings(layout_) : Json()},
      {"output_activations", nullptr}};
  std::string key = layout_ == facts_->layout ? absl::AsciiStrToUpper(name()) : "config_group_0";
  if (IsOneOf(name(), kInGroupZero)) key = "group_0";
  return {{"quant_method", "compressed-tensors"},
          {"quantization_status", "compressed"},
          {"version", kLayoutVersion},
          {"format", layout_.codes->format},
          {"config_groups", {{key, group}}},
          {"ignore", ignore},
          {"kv_cache_scheme", nullptr},
          {"global_compression_ratio", nullptr},
          {"moe_sparsity_config", nullptr},
          {"transform_config", Json::object()}};
}

}  // namespace quantwire::models
