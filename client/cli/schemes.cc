#include "client/cli/schemes.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/suggest.h"
#include "common/status_macros.h"

namespace quantwire::cli {

struct Scheme::Facts {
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

constexpr int64_t kDefaultBlockSize = 128;
constexpr int64_t kCodesPerWord = 8;
// The release of compressed-tensors whose layout this is.
constexpr char kLayoutVersion[] = "0.20.1";

}  // namespace

absl::StatusOr<Scheme> Scheme::Find(const std::string& name, std::optional<int64_t> block_size) {
  static constexpr Facts kSchemes[] = {
      {"fp8_dynamic", "float8_e4m3fn", "float-quantized", "float", 8},
      {"w8a8", "int8", "int-quantized", "int", 8},
      // A symmetric uint4 is int4 plus 8, and eight of them in a row are the layout's int32.
      {"w4a16", "uint4", "pack-quantized", "int", 4, true},
  };
  // llm-compressor spells them in capitals.
  const std::string lower = absl::AsciiStrToLower(name);
  std::vector<std::string> names;
  for (const Facts& facts : kSchemes) names.emplace_back(facts.name);
  RETURN_IF_ERROR(CheckName("scheme", lower, names));
  const Facts& facts = *std::ranges::find(kSchemes, lower, &Facts::name);
  if (block_size && !facts.packed) {
    return absl::InvalidArgumentError("--block-size is for w4a16; " + lower + " scales whole rows");
  }
  if (block_size && *block_size <= 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("--block-size is ", *block_size, ", but must be positive"));
  }
  return Scheme(facts, facts.packed ? block_size.value_or(kDefaultBlockSize) : 0);
}

absl::Status Scheme::CheckWidths(const std::vector<const StoredTensor*>& weights) const {
  if (!facts_->packed) return absl::OkStatus();
  const auto invalid = [](const StoredTensor& weight, const auto&... cause) {
    return absl::InvalidArgumentError(
        absl::StrCat(weight.label, " has rows of ", weight.array.shape[1], ", ", cause...));
  };
  // Inference kernels want a power of two.
  int64_t fits = kDefaultBlockSize;
  for (const StoredTensor* weight : weights) {
    fits = std::gcd(fits, weight->array.shape[1]);
    if (fits >= kCodesPerWord) continue;
    return invalid(*weight, "but w4a16 needs a multiple of ", kCodesPerWord,
                   "; --skip it, or use another scheme");
  }
  for (const StoredTensor* weight : weights) {
    if (weight->array.shape[1] % block_size_ == 0) continue;
    return invalid(*weight, "which groups of ", block_size_, " do not divide; --block-size ", fits,
                   " divides those of every layer");
  }
  return absl::OkStatus();
}

Encoding Scheme::EncodingFor(const StoredArray& weight) const {
  return {.dtype = facts_->dtype,
          .profile = "compressed-tensors",
          .block_shape = {1, block_size_},
          .symmetric = true,
          .scale_dtype = weight.dtype};
}

LayerArrays Scheme::ArraysFor(const StoredArray& weight) const {
  const int64_t rows = weight.shape[0];
  const int64_t width = weight.shape[1];
  if (!facts_->packed) {
    return {.codes = {weight.name, facts_->dtype, weight.shape},
            .scale = {weight.name + "_scale", weight.dtype, {rows, 1}},
            .shape = std::nullopt};
  }
  const auto read = [shape = weight.shape](int64_t offset, MutableBytes into) {
    std::memcpy(into.data(), &std::as_bytes(std::span(shape))[offset], into.size());
    return absl::OkStatus();
  };
  return {.codes = {weight.name + "_packed", "int32", {rows, width / kCodesPerWord}},
          .scale = {weight.name + "_scale", weight.dtype, {rows, width / block_size_}},
          .shape = StoredArray{weight.name + "_shape", "int64", {2}, {2 * sizeof(int64_t), read}}};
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

}  // namespace quantwire::cli
