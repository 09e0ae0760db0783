// Decides all of a quantized GGUF file but its tensors' data, as llama-quantize b9222 does: the
// order of the tensors, the type of each, and the keys.
//
//   ASSIGN_OR_RETURN(const Mix* mix, Mix::Find("Q4_K_M"));
//   ASSIGN_OR_RETURN(const GgufPlan plan, PlanGguf(parts, *mix, &imatrix, {.pure = true}));

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/gguf.h"
#include "client/files/imatrix.h"
#include "client/models/gguf_mixes.h"
#include "client/models/gguf_options.h"

namespace quantwire::models {

// It points into the parts and the matrix that it was made from.
struct GgufPlan {
  struct Choice {
    const files::GgufTensor* tensor;
    const files::GgmlType* type;
    // Why it is copied as it is, reading on from its name; empty if it is converted.
    std::string left_alone{};
    const files::ImatrixEntry* importance = nullptr;
  };
  struct Part {
    files::GgufMetadata metadata{};
    std::vector<Choice> choices{};
  };

  std::vector<Part> parts;
  std::vector<std::string> warnings;
};

// `imatrix` may be null.
absl::StatusOr<GgufPlan> PlanGguf(const std::vector<files::Gguf>& parts, const Mix& mix,
                                  const files::Imatrix* imatrix, const GgufOptions& options);

}  // namespace quantwire::models
