#include "client/models/quantized_model.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/files/sources.h"
#include "client/models/layout.h"
#include "client/models/words.h"
#include "common/status_macros.h"

namespace quantwire::models {
namespace {

using files::Json;
using files::Member;
using files::StoredTensor;

// MLX has the last. Each may be in "text_config" too.
constexpr const char* kQuantizationKeys[] = {"quantization_config", "compression_config",
                                             "quantization"};
// Last parts of the names of tensors: those for activations and the cache of keys and values, and
// those that are of no use without codes.
constexpr char kForActivations[] =
    "input_scale input_zero_point input_global_scale output_scale output_zero_point "
    "activation_scale q_scale k_scale v_scale";
constexpr char kBesideCodes[] =
    "weight_packed weight_scale *_scale_inv weight_global_scale weight_zero_point weight_shape";
// Far above any layer's, and low enough that sums of them cannot overflow.
constexpr int64_t kMaxTile = int64_t{1} << 40;

template <class... Parts>
absl::Status Unfit(const Parts&... cause) {
  return absl::InvalidArgumentError(absl::StrCat(cause...));
}

std::string TextOf(const Json& json, const char* key) {
  const Json& text = Member(json, key);
  return text.is_string() ? text.get<std::string>() : "";
}

// 0 unless it is positive.
int64_t CountOf(const Json& json) {
  const int64_t count = json.is_number_integer() ? json.get<int64_t>() : 0;
  return count > 0 && count <= kMaxTile ? count : 0;
}

std::string LastPart(const std::string& name) { return name.substr(name.rfind('.') + 1); }

const Json* QuantizationOf(const Json& config) {
  for (const char* key : kQuantizationKeys) {
    for (const Json* within : {&config, &Member(config, "text_config")}) {
      if (!Member(*within, key).is_null()) return &Member(*within, key);
    }
  }
  return nullptr;
}

bool SetTile(const Json& tile, Layout& layout) {
  if (!tile.is_array() || tile.size() != 2) return false;
  layout.height = CountOf(tile[0]);
  layout.width = CountOf(tile[1]);
  return layout.height > 0 && layout.width > 0;
}

// Errors read on from "is quantized".
absl::StatusOr<Layout> LayoutOfGroup(const Json& group, std::string format) {
  const Json& weights = Member(group, "weights");
  if (!TextOf(group, "format").empty()) format = TextOf(group, "format");
  const std::string type = TextOf(weights, "type");
  const std::string strategy = TextOf(weights, "strategy");
  const int64_t bits = CountOf(Member(weights, "num_bits"));
  Layout layout{.codes = Codes::Find(format, type, bits),
                .symmetric = Member(weights, "symmetric") != false};
  bool known = strategy == "tensor" || strategy == "channel";
  if (strategy == "tensor") layout.height = 0;
  if (strategy == "block") known = SetTile(Member(weights, "block_structure"), layout);
  if (strategy == "group" || strategy == "tensor_group") {
    layout.width = CountOf(Member(weights, "group_size"));
    known = layout.width > 0;
  }
  const Codes* codes = layout.codes;
  if (known && codes != nullptr &&
      (layout.symmetric || (codes->in_words() && layout.height == 1)) &&
      (codes->group == 0 || (layout.height == 1 && layout.width == codes->group))) {
    return layout;
  }
  return Unfit("in the format \"", format, "\" of compressed-tensors, to ",
               layout.symmetric ? "" : "asymmetric ", type, bits, " by \"", strategy, "\"");
}

struct Method {
  std::vector<Layout> layouts{};
  // Block-FP8 calls its scales so, though it multiplies by them too.
  bool scale_inv = false;
};

// Errors read on from "is quantized".
absl::StatusOr<Method> MethodOf(const Json& settings) {
  const std::string name = TextOf(settings, "quant_method");
  if (name == "fp8") {
    Layout layout{&kFloat8Codes};
    if (SetTile(Member(settings, "weight_block_size"), layout)) return Method{{layout}, true};
    return Unfit("by \"fp8\" with no weight_block_size");
  }
  const Json& groups = Member(settings, "config_groups");
  if (name != "compressed-tensors" && name != "sparseml") {
    if (!name.empty()) return Unfit("by \"", name, "\"");
    if (settings.contains("load_in_8bit")) return Unfit("by \"bitsandbytes\"");
    return Unfit(settings.contains("bits") ? "by MLX or the like" : "by no named method");
  }
  if (!Member(settings, "transform_config").empty()) return Unfit("with a transform_config");
  const std::string sparsity = TextOf(Member(settings, "sparsity_config"), "format");
  if (!sparsity.empty() && sparsity != "dense") return Unfit("and sparse, as \"", sparsity, "\"");
  Method method;
  for (const Json& group : groups) {
    if (group.is_object() && Member(group, "weights").is_null()) continue;
    ASSIGN_OR_RETURN(const Layout layout, LayoutOfGroup(group, TextOf(settings, "format")));
    if (std::ranges::count(method.layouts, layout) == 0) method.layouts.push_back(layout);
  }
  return method;
}

class Gatherer {
 public:
  Gatherer(const files::Model& model, Method method)
      : method_(std::move(method)), tensors_(TensorsOf(model)) {}

  static bool HoldsCodes(const StoredTensor& tensor) {
    const auto& [name, dtype, shape, data] = tensor.array;
    const std::string last = LastPart(name);
    if (MatchesOneOf(last, kBesideCodes)) return last == "weight_packed";
    return shape.size() >= 2 && (absl::StartsWith(dtype, "float8") ||
                                 (last == "weight" && absl::EndsWith(dtype, "int8")));
  }

  // The layer of those codes, which it adds to `layers`.
  absl::StatusOr<StoredTensor> Gather(const StoredTensor& codes, QuantizedLayers& layers) {
    TensorInfo weight{.name = std::string(absl::StripSuffix(codes.array.name, "_packed")),
                      .label = codes.label};
    if (weight.name != codes.array.name && tensors_.contains(weight.name)) {
      return Unfit(codes.label, " stands for \"", weight.name, "\", which is there too");
    }
    if (tensors_.contains(weight.name + "_g_idx")) {
      return Unfit(codes.label, " has its columns in GPTQ's order of activations (weight_g_idx), ",
                   "which quantwire cannot read");
    }
    absl::Status misfit;
    std::vector<std::tuple<const Layout*, Shape, LayerArrays>> fitting;
    for (const Layout& layout : method_.layouts) {
      if (weight.name + layout.CodesEnding() != codes.array.name ||
          codes.array.dtype != layout.codes->stored) {
        continue;
      }
      absl::StatusOr<LayerArrays> arrays = ArraysOf(layout, codes, weight);
      misfit.Update(arrays.status());
      if (arrays.ok()) fitting.emplace_back(&layout, weight.shape, *std::move(arrays));
    }
    if (fitting.empty() && !misfit.ok()) return misfit;
    if (fitting.size() != 1) {
      return Unfit(codes.label, " holds ", codes.array.dtype, " and fits ",
                   fitting.empty() ? "none" : "several", " of the config's schemes");
    }
    const auto& [layout, shape, arrays] = fitting[0];
    weight.shape = shape;
    QuantizedLayer& layer = layers[weight.name];
    layer.value_type = layout->codes->scale != nullptr ? "bfloat16" : arrays.at("_scale").dtype;
    if (method_.scale_inv) layer.value_type = "float32";
    for (const auto& [ending, array] : arrays) {
      used_.insert(array.name);
      layer.bytes += array.data.size;
    }
    // Early releases kept the zeros of a symmetric scheme.
    used_.insert(weight.name + "_zero_point");
    return layout->Read(weight, arrays);
  }

  bool Used(const std::string& name) const { return used_.contains(name); }

 private:
  // Sets the weight's shape too.
  absl::StatusOr<LayerArrays> ArraysOf(const Layout& layout, const StoredTensor& codes,
                                       TensorInfo& weight) const {
    const Codes& kind = *layout.codes;
    weight.shape = codes.array.shape;
    const size_t rank = weight.shape.size();
    if (rank < 2 || rank > (method_.scale_inv ? 3 : 2) || codes.array.data.size == 0) {
      return Unfit(codes.label, " has the shape ", files::Show(weight.shape), ", unlike a layer");
    }
    weight.shape.back() *= (kind.in_words() ? 32 : 8) / kind.bits;
    LayerArrays arrays = layout.ArraysFor(weight);
    for (auto& [ending, array] : arrays) {
      if (ending == "_scale" && method_.scale_inv) array.name += "_inv";
      const auto found = tensors_.find(array.name);
      if (found == tensors_.end()) {
        return Unfit(codes.label, " needs \"", array.name, "\", which is missing");
      }
      const StoredTensor& given = *found->second;
      RETURN_IF_ERROR(ending == "_shape" ? CheckShapeArray(given, weight.shape)
                                         : CheckArray(given, array, weight.shape));
      array = given.array;
    }
    return arrays;
  }

  // Where `wanted` has no type, any float will do.
  static absl::Status CheckArray(const StoredTensor& given, const files::StoredArray& wanted,
                                 const Shape& weight) {
    const auto& [name, dtype, shape, data] = given.array;
    if (wanted.dtype.empty() ? !IsOneOf(dtype, "float32 float16 bfloat16")
                             : dtype != wanted.dtype) {
      return Unfit(given.label, " holds ", dtype, ", but must hold ",
                   wanted.dtype.empty() ? "float32, float16 or bfloat16" : wanted.dtype);
    }
    if (shape == wanted.shape || (shape.empty() && wanted.shape == Shape{1}))
      return absl::OkStatus();
    return Unfit(given.label, " has the shape ", files::Show(shape), ", but a weight of ",
                 files::Show(weight), " needs ", files::Show(wanted.shape));
  }

  static absl::Status CheckShapeArray(const StoredTensor& given, const Shape& weight) {
    const files::StoredArray& array = given.array;
    const bool narrow = array.dtype == "int32";
    RETURN_IF_ERROR(CheckArray(given, {.dtype = narrow ? "int32" : "int64", .shape = {2}}, weight));
    Shape said(2);
    const Source data = narrow ? files::WidenElements<int32_t, int64_t>(array.data) : array.data;
    RETURN_IF_ERROR(data.read(0, std::as_writable_bytes(std::span(said))));
    if (said == weight) return absl::OkStatus();
    return Unfit(given.label, " says ", files::Show(said), ", but the packed codes are of ",
                 files::Show(weight));
  }

  const Method method_;
  const std::map<std::string, const StoredTensor*> tensors_;
  std::set<std::string> used_;
};

}  // namespace

bool IsQuantized(const Json& config) { return QuantizationOf(config) != nullptr; }

absl::Status CheckMethod(const std::string& folder, const Json& config) {
  absl::Status status = MethodOf(*QuantizationOf(config)).status();
  if (status.ok()) return status;
  return Unfit(folder, " is already quantized ", status.message(),
               ", which quantwire cannot read; start from the model that it was made from");
}

absl::StatusOr<QuantizedLayers> GatherLayers(files::Model& model) {
  RETURN_IF_ERROR(CheckMethod(model.folder, model.config));
  Gatherer gatherer(model, *MethodOf(*QuantizationOf(model.config)));
  QuantizedLayers layers;
  // By the names of their codes.
  std::map<std::string, StoredTensor> tensors;
  for (const files::Shard& shard : model.shards) {
    for (const StoredTensor& tensor : shard.file.tensors) {
      if (!Gatherer::HoldsCodes(tensor)) continue;
      ASSIGN_OR_RETURN(tensors[tensor.array.name], gatherer.Gather(tensor, layers));
    }
  }
  for (files::Shard& shard : model.shards) {
    std::vector<StoredTensor> kept;
    for (StoredTensor& tensor : shard.file.tensors) {
      const std::string& name = tensor.array.name;
      if (auto layer = tensors.extract(name)) {
        kept.push_back(std::move(layer.mapped()));
      } else if (!gatherer.Used(name) && !IsOneOf(LastPart(name), kForActivations)) {
        if (MatchesOneOf(LastPart(name), kBesideCodes)) {
          return Unfit(tensor.label, " belongs to codes that are missing");
        }
        kept.push_back(std::move(tensor));
      }
    }
    shard.file.tensors = std::move(kept);
  }
  for (const char* key : kQuantizationKeys) {
    model.config.erase(key);
    if (Member(model.config, "text_config").is_object()) model.config["text_config"].erase(key);
  }
  return layers;
}

}  // namespace quantwire::models
