#include "client/models/schemes.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace quantwire::models {

struct SchemeFacts {
  const char* name;
  const char* dtype;
  // These three in the config's words.
  const char* format;
  const char* type;
  int bits;
  // Whether the codes come in groups and packed, with activations left as they are.
  bool packed = false;
};

namespace {

using Json = nlohmann::json;

constexpr SchemeFacts kSchemes[] = {
    {"fp8_dynamic", "float8_e4m3fn", "float-quantized", "float", 8},
    {"w8a8", "int8", "int-quantized", "int", 8},
    // A symmetric uint4 is int4 plus 8, and eight of them in a row are the layout's int32.
    {"w4a16", "uint4", "pack-quantized", "int", 4, true},
};

constexpr int64_t kDefaultBlockSize = 128;
// The groups that the Marlin kernels of vLLM and SGLang take, smallest first.
constexpr int64_t kMarlinBlockSizes[] = {32, 64, 128};
constexpr int64_t kCodesPerWord = 8;
// The release of compressed-tensors whose layout this is.
constexpr char kLayoutVersion[] = "0.20.1";

std::string MarlinRule() {
  return "the Marlin kernels of vLLM and SGLang take only groups of " +
         absl::StrJoin(kMarlinBlockSizes, ", ");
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
  const SchemeFacts& facts = *found;
  if (block_size && !facts.packed) {
    return absl::InvalidArgumentError("--block-size is for w4a16; " + lower + " scales whole rows");
  }
  if (block_size && *block_size <= 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("--block-size is ", *block_size, ", but must be positive"));
  }
  return Scheme(facts, facts.packed ? block_size.value_or(kDefaultBlockSize) : 0);
}

absl::Status Scheme::CheckWidths(const std::vector<const TensorInfo*>& weights) const {
  if (!facts_->packed) return absl::OkStatus();
  const auto invalid = [](const TensorInfo& weight, const auto&... cause) {
    return absl::InvalidArgumentError(
        absl::StrCat(weight.label, " has rows of ", weight.shape[1], ", ", cause...));
  };
  const auto undivided_by = [&](int64_t size) -> const TensorInfo* {
    const auto found = std::ranges::find_if(
        weights, [&](const TensorInfo* weight) { return weight->shape[1] % size != 0; });
    return found == weights.end() ? nullptr : *found;
  };
  if (const TensorInfo* weight = undivided_by(kCodesPerWord)) {
    return invalid(*weight, "but w4a16 needs a multiple of ", kCodesPerWord,
                   "; --skip it, or use another scheme");
  }
  const TensorInfo* misfit = undivided_by(block_size_);
  if (misfit == nullptr) return absl::OkStatus();
  if (const TensorInfo* weight = undivided_by(kMarlinBlockSizes[0])) {
    return invalid(*weight, "but ", MarlinRule(), "; --skip it, or use another scheme");
  }
  int64_t fits = 0;
  for (const int64_t size : kMarlinBlockSizes) {
    if (undivided_by(size) == nullptr) fits = size;
  }
  return invalid(*misfit, "which groups of ", block_size_, " do not divide; --block-size ", fits,
                 " divides those of every layer");
}

std::optional<std::string> Scheme::Warning() const {
  if (!facts_->packed || std::ranges::count(kMarlinBlockSizes, block_size_) != 0) {
    return std::nullopt;
  }
  return absl::StrCat("--block-size is ", block_size_, ", but ", MarlinRule());
}

Encoding Scheme::EncodingFor(const TensorInfo& weight) const {
  return {.dtype = facts_->dtype,
          .profile = "compressed-tensors",
          .block_shape = {1, block_size_},
          .symmetric = true,
          .scale_dtype = weight.dtype};
}

LayerArrays Scheme::ArraysFor(const TensorInfo& weight) const {
  const int64_t rows = weight.shape[0];
  const int64_t width = weight.shape[1];
  if (!facts_->packed) {
    return {.codes = {weight.name, facts_->dtype, weight.shape},
            .scale = {weight.name + "_scale", weight.dtype, {rows, 1}},
            .shape = std::nullopt};
  }
  return {.codes = {weight.name + "_packed", "int32", {rows, width / kCodesPerWord}},
          .scale = {weight.name + "_scale", weight.dtype, {rows, width / block_size_}},
          .shape = TensorInfo{weight.name + "_shape", "int64", {2}}};
}

Json Scheme::Config(const std::vector<std::string>& ignore) const {
  const auto arguments = [this](const char* strategy, bool dynamic) {
    return Json{{"num_bits", facts_->bits},
                {"type", facts_->type},
                {"symmetric", true},
                {"strategy", strategy},
                {"group_size", facts_->packed ? Json(block_size_) : Json()},
                {"dynamic", dynamic}};
  };
  const Json group = {{"targets", Json::array({"Linear"})},
                      {"format", facts_->format},
                      {"weights", arguments(facts_->packed ? "group" : "channel", false)},
                      {"input_activations", facts_->packed ? Json() : arguments("token", true)},
                      {"output_activations", nullptr}};
  return {{"quant_method", "compressed-tensors"},
          {"quantization_status", "compressed"},
          {"version", kLayoutVersion},
          {"format", facts_->format},
          {"config_groups", {{"group_0", group}}},
          {"ignore", ignore},
          {"kv_cache_scheme", nullptr}};
}

}  // namespace quantwire::models
