// Experts that a checkpoint stacks in one tensor for each layer of the model. Quantized, they are
// linear layers like any other: EXPERTS.N.gate_proj, up_proj and down_proj.

#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "client/files/model_folder.h"
#include "client/files/rearranged.h"

namespace quantwire::models {

// Puts the layers of each stack in its place, if the model's type is one whose stacks we know. A
// module stays as it is if `unwanted` holds for the names of its stacks and loaders allow that.
// Returns the name of each new tensor's stack.
absl::StatusOr<std::map<std::string, std::string>> SplitExperts(
    files::Model& model, const std::function<bool(const std::string&)>& unwanted,
    const files::Scratch& scratch);

// Whether transformers takes the experts of this model, unquantized, only in stacks.
bool NeedsStackedExperts(const files::Json& config);

// The way back for such a model, whose tensors hold plain values, but for the `spared` modules.
// Returns the same.
absl::StatusOr<std::map<std::string, std::string>> StackExperts(
    files::Model& model, const files::Scratch& scratch, const std::set<std::string>& spared = {});

// Stacks each module whose layers are all `unwanted`, if transformers would take it no other way
// in a quantized model. Returns the same.
absl::StatusOr<std::map<std::string, std::string>> StackUnwantedExperts(
    files::Model& model, const std::function<bool(const std::string&)>& unwanted,
    const files::Scratch& scratch);

}  // namespace quantwire::models
