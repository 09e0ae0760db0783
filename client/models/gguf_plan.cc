#include "client/models/gguf_plan.h"

#include <algorithm>
#include <charconv>
#include <regex>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/files/stored_tensor.h"
#include "common/status_macros.h"

namespace quantwire::models {
namespace {

using files::GgmlType;
using files::GgufTensor;
using Choice = GgufPlan::Choice;

// llama-quantize keeps this much of a matrix's path and of its dataset's.
constexpr size_t kMaxImatrixText = 127;
// std::regex takes stack for each character.
constexpr size_t kMaxPattern = 4096;

template <class... Parts>
absl::Status Refusal(const Parts&... cause) {
  return absl::InvalidArgumentError(absl::StrCat(cause...));
}

std::string NameOf(const GgmlType& type) { return std::string(type.name); }

// The N of "blk.N.", or -1.
int64_t BlockOf(std::string_view name) {
  constexpr std::string_view kPrefix = "blk.";
  int block = -1;
  if (name.starts_with(kPrefix)) std::from_chars(name.begin() + kPrefix.size(), name.end(), block);
  return block;
}

// Null for an empty name.
absl::StatusOr<const GgmlType*> WritableType(const std::string& flag, const std::string& name) {
  const GgmlType* type = files::GgmlTypeNamed(name);
  if (name.empty() || (type != nullptr && type->convertible())) return type;
  std::vector<std::string> names;
  for (const GgmlType& known : files::kGgmlTypes) {
    if (known.convertible()) names.push_back(NameOf(known));
  }
  return Refusal(flag, " names \"", name, "\", but the types that quantwire writes to GGUF are ",
                 absl::StrJoin(names, ", "));
}

// Chooses types for tensors in the order of the output, since some rules count the tensors that
// they have seen.
class TypeChooser {
 public:
  TypeChooser(const Mix& mix, const GgufOptions& options, const Hyperparameters& model,
              bool weighted)
      : mix_(mix),
        options_(options),
        base_(*files::GgmlTypeNamed(mix.base)),
        traits_(model.Traits() | (weighted ? kHasImportance : 0U)),
        by_block_(model.experts > 1),
        down_{.count = model.layers} {}

  absl::Status Prepare(const std::vector<GgufPlan::Part>& parts) {
    ASSIGN_OR_RETURN(output_, WritableType("--output-tensor-type", options_.output_tensor_type));
    ASSIGN_OR_RETURN(embedding_,
                     WritableType("--token-embedding-type", options_.token_embedding_type));
    for (const auto& [pattern, name] : options_.tensor_types) {
      ASSIGN_OR_RETURN(const GgmlType* type, WritableType("--tensor-type", name));
      if (pattern.size() > kMaxPattern) {
        return Refusal("--tensor-type has a pattern past the limit of ", kMaxPattern, " bytes");
      }
      try {
        overrides_.push_back({pattern, std::regex(absl::AsciiStrToLower(pattern)), type});
      } catch (const std::regex_error&) {
        return Refusal("--tensor-type \"", pattern,
                       "\" is no regular expression, such as attn_[kv] or blk.*ffn_up");
      }
    }
    for (const GgufPlan::Part& part : parts) {
      for (const Choice& choice : part.choices) {
        const Role role = RoleOf(choice.tensor->name);
        if (role == Role::kValue) ++value_.count;
        if (role == Role::kOutput) tied_ = false;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<const GgmlType*> Choose(const GgufTensor& tensor) {
    const Role role = RoleOf(tensor.name);
    if (role == Role::kEmbedding && embedding_ != nullptr) {
      return Exactly(*embedding_, tensor, "give --token-embedding-type another type");
    }
    if (role == Role::kOutput && output_ != nullptr) {
      return Exactly(*output_, tensor, "give --output-tensor-type another type");
    }
    if (!Mixes()) return Exactly(base_, tensor, "--pure allows no other type");
    const GgmlType* wanted = Overridden(tensor.name);
    if (wanted == nullptr) wanted = &ByRule(tensor, role);
    if (const GgmlType* type = FittingType(*wanted, tensor.row_length())) return type;
    return Exactly(*wanted, tensor,
                   absl::StrCat("--tensor-type '^", tensor.name, "=f16' keeps it in floats"));
  }

  void Warn(std::vector<std::string>& warnings) const {
    for (const Override& given : overrides_) {
      if (given.used) continue;
      warnings.push_back(absl::StrCat(
          "--tensor-type \"", given.pattern, "\" chose no tensor's type",
          Mixes() ? "" : ": as in llama-quantize, --pure and the float schemes pass over it"));
    }
  }

 private:
  struct Override {
    std::string pattern;
    std::regex expression;
    const GgmlType* type;
    bool used = false;
  };

  bool Mixes() const { return !options_.pure && base_.quantized(); }

  static absl::StatusOr<const GgmlType*> Exactly(const GgmlType& type, const GgufTensor& tensor,
                                                 const std::string& remedy) {
    if (tensor.row_length() % type.block_length == 0) return &type;
    return Refusal(tensor.label, " has rows of ", tensor.row_length(), ", but blocks of ",
                   NameOf(type), " hold ", type.block_length, "; ", remedy);
  }

  const GgmlType* Overridden(const std::string& name) {
    for (Override& given : overrides_) {
      if (!std::regex_search(name, given.expression)) continue;
      given.used = true;
      return given.type;
    }
    return nullptr;
  }

  const GgmlType& ByRule(const GgufTensor& tensor, Role role) {
    if (role == Role::kEmbedding && tied_) role = Role::kOutput;
    if (role == Role::kOutput && output_ != nullptr) return *output_;
    Place place;
    if (role == Role::kValue) place = {value_.index++, value_.count};
    if (role == Role::kDown)
      place = {by_block_ ? BlockOf(tensor.name) : down_.index++, down_.count};
    return TypeInMix(mix_, traits_, role, place, tensor.row_length());
  }

  const Mix& mix_;
  const GgufOptions& options_;
  const GgmlType& base_;
  unsigned traits_;
  // With experts, a layer may have several down projections.
  bool by_block_;
  Place down_;
  Place value_;
  // Whether the embeddings are the output too.
  bool tied_ = true;
  const GgmlType* output_ = nullptr;
  const GgmlType* embedding_ = nullptr;
  std::vector<Override> overrides_;
};

// The output's parts, with each tensor still of its own type.
std::vector<GgufPlan::Part> Arrange(const std::vector<files::Gguf>& inputs, bool keep_split) {
  std::vector<GgufPlan::Part> parts(keep_split ? inputs.size() : 1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const GgufTensor& tensor : inputs[i].tensors) {
      parts[keep_split ? i : 0].choices.push_back({&tensor, tensor.type});
    }
  }
  while (parts.size() > 1 && parts.back().choices.empty()) parts.pop_back();
  if (!keep_split) {
    std::ranges::sort(parts[0].choices, {}, [](const Choice& choice) {
      return std::pair(BlockOf(choice.tensor->name), std::string_view(choice.tensor->name));
    });
  }
  return parts;
}

void SetKeys(const files::GgufMetadata& input, const Mix& mix, const files::Imatrix* imatrix,
             std::vector<GgufPlan::Part>& parts) {
  files::GgufMetadata& keys = parts[0].metadata = files::WithoutSplitKeys(input);
  keys.Set(files::kQuantizationVersionKey, files::kQuantizationVersion);
  keys.Set(files::kFileTypeKey, mix.file_type);
  if (imatrix != nullptr) {
    keys.Set("quantize.imatrix.file", imatrix->path.substr(0, kMaxImatrixText));
    if (imatrix->dataset) {
      keys.Set("quantize.imatrix.dataset", imatrix->dataset->substr(0, kMaxImatrixText));
    }
    keys.Set("quantize.imatrix.entries_count", static_cast<uint32_t>(imatrix->entries.size()));
    if (imatrix->chunks > 0) {
      keys.Set("quantize.imatrix.chunks_count", static_cast<uint32_t>(imatrix->chunks));
    }
  }
  if (parts.size() == 1) return;
  int32_t tensors = 0;
  for (const GgufPlan::Part& part : parts) tensors += std::ssize(part.choices);
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].metadata.Set(files::kSplitNumberKey, static_cast<uint16_t>(i));
    parts[i].metadata.Set(files::kSplitCountKey, static_cast<uint16_t>(parts.size()));
    parts[i].metadata.Set(files::kSplitTensorsKey, tensors);
  }
}

absl::Status CheckReadable(const GgufTensor& tensor, const GgufOptions& options) {
  if (!tensor.type->convertible()) {
    return Refusal(tensor.label, " is of the type ", NameOf(*tensor.type),
                   ", which quantwire cannot convert; start from the model's F16 or BF16 file");
  }
  if (!tensor.type->quantized() || options.allow_requantize) return absl::OkStatus();
  return Refusal(tensor.label, " is already quantized, to ", NameOf(*tensor.type),
                 "; start from the model's F16 or BF16 file, or accept the further loss with ",
                 "--allow-requantize");
}

absl::Status ChooseType(TypeChooser& chooser, const GgufOptions& options, Choice& choice) {
  const GgufTensor& tensor = *choice.tensor;
  if (const char* reason = WhyKept(tensor)) {
    choice.left_alone = reason;
  } else if (options.leave_output_tensor && RoleOf(tensor.name) == Role::kOutput) {
    choice.left_alone = "is the output, with --leave-output-tensor";
  } else {
    ASSIGN_OR_RETURN(choice.type, chooser.Choose(tensor));
    if (choice.type != tensor.type) return CheckReadable(tensor, options);
    choice.left_alone = "is " + NameOf(*tensor.type) + " already";
  }
  return absl::OkStatus();
}

// Null where the matrix has nothing for the tensor.
absl::StatusOr<const files::ImatrixEntry*> ImportanceOf(const GgufTensor& tensor,
                                                        const files::Imatrix& imatrix) {
  const auto found = imatrix.entries.find(tensor.name);
  if (found == imatrix.entries.end()) return nullptr;
  const int64_t needed = files::ElementCount(tensor.shape) / tensor.shape.end()[-2];
  if (found->second.size() == needed) return &found->second;
  // Embeddings are looked up, not multiplied, so their entry may be of any size.
  if (RoleOf(tensor.name) == Role::kEmbedding) return nullptr;
  return Refusal(imatrix.path, " was made for another model: it has ", found->second.size(),
                 " weights for \"", tensor.name, "\", whose shape ", files::Show(tensor.shape),
                 " needs ", needed);
}

std::string Some(const std::vector<std::string>& names) {
  return absl::StrCat("\"", names[0], "\"",
                      names.size() == 1 ? "" : absl::StrCat(" and ", names.size() - 1, " more"));
}

absl::Status CheckMatrixIsTheModels(const files::Imatrix& imatrix, GgufPlan& plan) {
  std::set<std::string_view> names;
  for (const GgufPlan::Part& part : plan.parts) {
    for (const Choice& choice : part.choices) names.insert(choice.tensor->name);
  }
  std::vector<std::string> strangers;
  for (const auto& [name, entry] : imatrix.entries) {
    if (!names.contains(name)) strangers.push_back(name);
  }
  if (strangers.empty()) return absl::OkStatus();
  const std::string cause = " has weights for " + Some(strangers) + ", which the model lacks";
  if (strangers.size() == imatrix.entries.size()) {
    return Refusal(imatrix.path, " was made for another model: it", cause,
                   ", and for nothing else");
  }
  plan.warnings.push_back(imatrix.path + cause + "; was it made for another model?");
  return absl::OkStatus();
}

absl::Status AddImportance(const Mix& mix, const files::Imatrix* imatrix,
                           const GgufOptions& options, GgufPlan& plan) {
  std::vector<std::string> unweighted;
  std::vector<std::string> in_need;
  for (GgufPlan::Part& part : plan.parts) {
    for (Choice& choice : part.choices) {
      if (!choice.left_alone.empty()) continue;
      if (imatrix != nullptr) {
        ASSIGN_OR_RETURN(const auto* entry, ImportanceOf(*choice.tensor, *imatrix));
        if (TakesImportance(*choice.type)) choice.importance = entry;
      }
      const Role role = RoleOf(choice.tensor->name);
      if (choice.importance != nullptr || !TakesImportance(*choice.type) ||
          role == Role::kEmbedding || role == Role::kOutput) {
        continue;
      }
      unweighted.push_back(choice.tensor->name);
      if (mix.needs_importance && choice.type->name == mix.base)
        in_need.push_back(unweighted.back());
    }
  }
  if (imatrix != nullptr) RETURN_IF_ERROR(CheckMatrixIsTheModels(*imatrix, plan));
  if (!in_need.empty()) {
    const std::string need =
        absl::StrCat(std::string(mix.name), " needs importance for ", Some(in_need),
                     imatrix != nullptr ? ", which " + imatrix->path + " lacks"
                                        : "; give --imatrix a file from llama-imatrix");
    if (!options.dry_run) return Refusal(need);
    plan.warnings.push_back(need);
  } else if (imatrix != nullptr && !unweighted.empty()) {
    plan.warnings.push_back(absl::StrCat(imatrix->path, " has no weights for ", Some(unweighted),
                                         ", which are quantized without"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GgufPlan> PlanGguf(const std::vector<files::Gguf>& parts, const Mix& mix,
                                  const files::Imatrix* imatrix, const GgufOptions& options) {
  ASSIGN_OR_RETURN(const Hyperparameters model, Hyperparameters::Of(parts[0]));
  GgufPlan plan{.parts = Arrange(parts, options.keep_split), .warnings = {}};
  if (plan.parts.back().choices.empty()) return Refusal(parts[0].path, " has no tensors");
  if (!model.IsKnown()) {
    plan.warnings.push_back(absl::StrCat(
        "the architecture \"", model.architecture, "\" is not one of llama.cpp b9222, whose rules ",
        "these are; a later llama-quantize may leave more of its tensors alone"));
  }
  TypeChooser chooser(mix, options, model, imatrix != nullptr);
  RETURN_IF_ERROR(chooser.Prepare(plan.parts));
  for (GgufPlan::Part& part : plan.parts) {
    for (Choice& choice : part.choices) RETURN_IF_ERROR(ChooseType(chooser, options, choice));
  }
  chooser.Warn(plan.warnings);
  RETURN_IF_ERROR(AddImportance(mix, imatrix, options, plan));
  SetKeys(parts[0].metadata, mix, imatrix, plan.parts);
  return plan;
}

}  // namespace quantwire::models
