#include "client/models/experts.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/files/sources.h"
#include "client/models/layers.h"
#include "client/models/words.h"
#include "common/status_macros.h"

namespace quantwire::models {
namespace {

using files::StoredTensor;
using Origins = std::map<std::string, std::string>;

struct Stacking {
  // What an expert's outputs run along: [experts, 2 * inner, hidden] has them in rows.
  enum Order { kRows, kColumns, kEither };

  const char* model_types;
  Order order;
  // Whether transformers loads the experts one by one, in a plain model and in a quantized one.
  bool loads_plain_layers = false;
  bool needs_layers_once_quantized = false;
  // Whether the gate's outputs alternate with those of up_proj, instead of coming first.
  bool interleaved = false;
};

// ./dev checkpoints runs a model of each type from its split experts.
constexpr Stacking kStackings[] = {
    {.model_types = "qwen2_moe qwen3_moe qwen3_5_moe qwen3_5_moe_text deepseek_v3",
     .order = Stacking::kRows,
     .loads_plain_layers = true},
    {.model_types = "gemma4 gemma4_text", .order = Stacking::kRows},
    {.model_types = "qwen3_vl_moe", .order = Stacking::kEither},
    {.model_types = "llama4 llama4_text",
     .order = Stacking::kColumns,
     .needs_layers_once_quantized = true},
    {.model_types = "gpt_oss", .order = Stacking::kColumns, .interleaved = true},
};

// Far above any model's. Each expert takes some memory.
constexpr int64_t kMaxExperts = 4096;

// A stack, by the end of its name, and the tensors that it holds for each expert.
struct Stack {
  const char* name;
  const char* layers;
  bool bias = false;
};

constexpr Stack kStacks[] = {{"gate_up_proj", "gate_proj.weight up_proj.weight"},
                             {"down_proj", "down_proj.weight"},
                             {"gate_up_proj_bias", "gate_proj.bias up_proj.bias", true},
                             {"down_proj_bias", "down_proj.bias", true}};

const Stacking* StackingOf(const files::Json& config) {
  const std::string type = Architecture::From(config).model_type;
  for (const Stacking& stacking : kStackings) {
    if (IsOneOf(type, stacking.model_types)) return &stacking;
  }
  return nullptr;
}

// Puts the tensors that `changes` has for a name in the place of the one with that name.
void Replace(files::Model& model, std::map<std::string, std::vector<StoredTensor>> changes) {
  for (files::Shard& shard : model.shards) {
    std::vector<StoredTensor> tensors;
    for (StoredTensor& tensor : shard.file.tensors) {
      if (auto change = changes.extract(tensor.array.name)) {
        std::ranges::move(change.mapped(), std::back_inserter(tensors));
      } else {
        tensors.push_back(std::move(tensor));
      }
    }
    shard.file.tensors = std::move(tensors);
  }
}

// The bytes of the gate that lie together in an expert of a stack, for a layer of that shape.
int64_t RunOf(const Stacking& stacking, bool transposed, const Shape& layer, int64_t size) {
  const int64_t item = size / files::ElementCount(layer);
  if (stacking.interleaved) return item;
  return transposed ? layer[0] * item : size;
}

// Whether the outputs run along the columns. The two shapes never fit both orders.
absl::StatusOr<bool> IsTransposed(const Stacking& stacking, const StoredTensor& gate_up,
                                  const StoredTensor& down) {
  const Shape& wide = gate_up.array.shape;
  const Shape& narrow = down.array.shape;
  if (narrow.size() == 3 && down.array.data.size > 0) {
    if (narrow[0] > kMaxExperts) {
      return absl::InvalidArgumentError(
          absl::StrCat(down.label, " has experts past the limit of ", kMaxExperts));
    }
    const bool in_rows = wide == Shape{narrow[0], 2 * narrow[2], narrow[1]};
    const bool in_columns = wide == Shape{narrow[0], narrow[2], 2 * narrow[1]};
    if (in_rows && stacking.order != Stacking::kColumns) return false;
    if (in_columns && stacking.order != Stacking::kRows) return true;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      gate_up.label, " has the shape ", files::Show(wide), " and \"", down.array.name, "\" has ",
      files::Show(narrow), ", which is not how this model_type stacks experts"));
}

// `layer` is the shape of each tensor that comes out.
std::vector<StoredTensor> Split(const StoredTensor& tensor, const std::string& module,
                                const Stack& stack, const Stacking& stacking, bool transposed,
                                const Shape& layer, const files::Scratch& scratch) {
  const auto& [name, dtype, shape, data] = tensor.array;
  const std::vector<std::string> layers = Words(stack.layers);
  const int64_t each = data.size / shape[0];
  std::vector<StoredTensor> split;
  for (int64_t expert = 0; expert < shape[0]; ++expert) {
    for (int side = 0; side < std::ssize(layers); ++side) {
      Source part = files::PartOf(data, expert * each, each);
      if (layers.size() == 2) {
        part = files::Unzipped(part, RunOf(stacking, transposed, layer, each / 2), side);
      }
      if (transposed) part = files::Transposed(part, layer[1], layer[0], scratch);
      split.push_back({absl::StrCat("expert ", expert, " in ", tensor.label),
                       {absl::StrCat(module, expert, ".", layers[side]), dtype, layer, part}});
    }
  }
  return split;
}

// `layers` has those of the first expert, then of the second, and so on.
StoredTensor Join(const std::vector<const StoredTensor*>& layers, const std::string& module,
                  const Stack& stack, const Stacking& stacking, const files::Scratch& scratch) {
  const auto& [name, dtype, layer, data] = layers[0]->array;
  const bool transposed = stacking.order == Stacking::kColumns && !stack.bias;
  const int64_t sides = std::ssize(Words(stack.layers));
  std::vector<Source> experts;
  for (size_t i = 0; i < layers.size(); ++i) {
    Source part = layers[i]->array.data;
    if (transposed) part = files::Transposed(part, layer[0], layer[1], scratch);
    if (i % sides == 0) {
      experts.push_back(part);
    } else {
      experts.back() =
          files::Zipped(experts.back(), part, RunOf(stacking, transposed, layer, data.size));
    }
  }
  Shape shape = layer;
  shape[0] *= sides;
  if (transposed) std::swap(shape[0], shape[1]);
  shape.insert(shape.begin(), std::ssize(experts));
  return {absl::StrCat("tensor \"", module, stack.name, "\""),
          {module + stack.name, dtype, shape, files::Joined(std::move(experts))}};
}

// What comes before `ending` in a name, if that is a module of experts, with its dot.
std::optional<std::string> ModuleBefore(absl::string_view name, const std::string& ending) {
  if (!absl::ConsumeSuffix(&name, ending) || !absl::EndsWith(name, "experts.")) return std::nullopt;
  return std::string(name);
}

}  // namespace

absl::StatusOr<Origins> SplitExperts(files::Model& model,
                                     const std::function<bool(const std::string&)>& unwanted,
                                     const files::Scratch& scratch) {
  const Stacking* stacking = StackingOf(model.config);
  Origins origins;
  if (stacking == nullptr) return origins;
  const auto tensors = TensorsOf(model);
  const auto find = [&](const std::string& name) -> const StoredTensor* {
    auto found = tensors.find(name);
    if (found == tensors.end()) found = tensors.find(name + ".weight");
    return found == tensors.end() ? nullptr : found->second;
  };
  std::map<std::string, std::vector<StoredTensor>> changes;
  for (const auto& [name, gate_up] : tensors) {
    const auto module = ModuleBefore(absl::StripSuffix(name, ".weight"), kStacks[0].name);
    const StoredTensor* down = module ? find(*module + kStacks[1].name) : nullptr;
    if (down == nullptr || gate_up->array.shape.size() != 3) continue;
    if (!stacking->needs_layers_once_quantized && unwanted(name) && unwanted(down->array.name)) {
      continue;
    }
    ASSIGN_OR_RETURN(const bool transposed, IsTransposed(*stacking, *gate_up, *down));
    const int64_t experts = down->array.shape[0];
    const int64_t hidden = down->array.shape[transposed ? 2 : 1];
    const int64_t inner = down->array.shape[transposed ? 1 : 2];
    for (const Stack& stack : kStacks) {
      const StoredTensor* tensor = find(*module + stack.name);
      if (tensor == nullptr) continue;
      const bool gated = Words(stack.layers).size() == 2;
      Shape layer = gated ? Shape{inner, hidden} : Shape{hidden, inner};
      if (stack.bias) layer.pop_back();
      if (!files::IsWideFloat(TypeOf(*tensor)) ||
          (stack.bias && tensor->array.shape != Shape{experts, gated ? 2 * inner : hidden})) {
        return absl::InvalidArgumentError(absl::StrCat(
            tensor->label, " holds ", TypeOf(*tensor), " of the shape ",
            files::Show(tensor->array.shape), ", which is not how this model_type stacks experts"));
      }
      auto& split = changes[tensor->array.name] =
          Split(*tensor, *module, stack, *stacking, transposed && !stack.bias, layer, scratch);
      for (const StoredTensor& part : split) {
        if (tensors.contains(part.array.name) ||
            !origins.emplace(part.array.name, tensor->array.name).second) {
          return absl::InvalidArgumentError(part.label + " is there by itself too");
        }
      }
    }
  }
  Replace(model, std::move(changes));
  return origins;
}

bool NeedsStackedExperts(const files::Json& config) {
  const Stacking* stacking = StackingOf(config);
  return stacking != nullptr && !stacking->loads_plain_layers;
}

absl::StatusOr<Origins> StackExperts(files::Model& model, const files::Scratch& scratch,
                                     const std::set<std::string>& spared) {
  const Stacking& stacking = *StackingOf(model.config);
  const auto tensors = TensorsOf(model);
  std::map<std::string, std::vector<StoredTensor>> changes;
  Origins origins;
  for (const Stack& stack : kStacks) {
    const std::vector<std::string> sides = Words(stack.layers);
    for (const auto& [name, first] : tensors) {
      const auto module = ModuleBefore(name, "0." + sides[0]);
      if (!module || spared.contains(*module)) continue;
      const files::StoredArray& like = first->array;
      std::vector<const StoredTensor*> layers;
      for (int expert = 0; tensors.contains(absl::StrCat(*module, expert, ".", sides[0]));
           ++expert) {
        for (const std::string& side : sides) {
          const std::string wanted = absl::StrCat(*module, expert, ".", side);
          const auto found = tensors.find(wanted);
          if (found == tensors.end() || found->second->array.shape != like.shape ||
              found->second->array.dtype != like.dtype || like.data.size == 0 ||
              like.shape.size() != (stack.bias ? 1 : 2)) {
            return absl::InvalidArgumentError(absl::StrCat("\"", wanted, "\" is missing or unlike ",
                                                           first->label,
                                                           ", so the experts cannot be stacked"));
          }
          layers.push_back(found->second);
          changes[wanted];
          origins[wanted] = *module + stack.name;
        }
      }
      changes[name] = {Join(layers, *module, stack, stacking, scratch)};
    }
  }
  Replace(model, std::move(changes));
  return origins;
}

absl::StatusOr<Origins> StackUnwantedExperts(
    files::Model& model, const std::function<bool(const std::string&)>& unwanted,
    const files::Scratch& scratch) {
  if (!NeedsStackedExperts(model.config) || StackingOf(model.config)->needs_layers_once_quantized) {
    return Origins();
  }
  std::set<std::string> spared;
  for (const auto& [name, tensor] : TensorsOf(model)) {
    const auto module = ExpertsOf({name, "", tensor->array.shape});
    if (module && !unwanted(name)) spared.insert(*module + ".");
  }
  return StackExperts(model, scratch, spared);
}

}  // namespace quantwire::models
