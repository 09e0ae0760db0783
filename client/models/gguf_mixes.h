// llama-quantize's mixes, as of llama.cpp b9222: the type that each gives a tensor, by the tensor's
// role, its layer and a few traits of the model.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/gguf.h"

namespace quantwire::models {

struct Mix {
  // In any case, or by its file type. One that llama-quantize has and we lack is refused as that.
  static absl::StatusOr<const Mix*> Find(const std::string& name);
  static std::vector<std::string> Names();
  // Whether llama-quantize has it, be it ours or not.
  static bool IsKnown(const std::string& name);

  std::string_view name;
  // For general.file_type.
  uint32_t file_type;
  // The type of a tensor that no rule is for.
  std::string_view base;
  // Whether tensors of the base type, other than the embeddings and the output, need importance.
  bool needs_importance = false;
};

enum class Role { kOutput, kEmbedding, kValue, kKey, kAttentionOutput, kDown, kOther };

Role RoleOf(const std::string& name);

// Why no mix converts this tensor, reading on from its name; null if they do.
const char* WhyKept(const files::GgufTensor& tensor);

// What rules ask of a model, as bits.
enum Trait : unsigned {
  kFalcon = 1 << 0,
  kEightExperts = 1 << 1,
  // At least four heads share each key and value.
  kGroupedAttention = 1 << 2,
  kSeventyBillion = 1 << 3,
  kHasImportance = 1 << 4,
};

// The settings of a model that its traits follow from.
struct Hyperparameters {
  static absl::StatusOr<Hyperparameters> Of(const files::Gguf& model);

  unsigned Traits() const;
  // Whether b9222 knows the architecture, and so which of its tensors must stay as they are.
  bool IsKnown() const;

  std::string architecture;
  int64_t layers = 0;
  int64_t experts = 0;
  // Of the first layer.
  int64_t heads = 0;
  int64_t key_value_heads = 0;
};

// A tensor's place among those of its role.
struct Place {
  int64_t index = 0;
  int64_t count = 0;
};

const files::GgmlType& TypeInMix(const Mix& mix, unsigned traits, Role role, Place place,
                                 int64_t row_length);

// `type` if its blocks divide the rows, or else what stands in for it. Null if nothing does.
const files::GgmlType* FittingType(const files::GgmlType& type, int64_t row_length);

// Whether importance changes its codes.
bool TakesImportance(const files::GgmlType& type);

}  // namespace quantwire::models
