// What transformers 5.21 does to the names of a checkpoint's layers as it loads them. It matches
// the config's "ignore" against the new names, and a layer that it misses loads as noise.

#pragma once

#include <optional>
#include <string>

#include "client/models/layers.h"

namespace quantwire::models {

// The layer's name in the loaded model, or nothing where we lack the rules for the architecture.
// Prefixes that all layers gain or lose may be wrong.
std::optional<std::string> LoadedName(const std::string& layer, const Architecture& architecture);

// Whether it merges the experts of a layer into one tensor, by one rule for the whole model.
bool MergesExperts(const Architecture& architecture);

}  // namespace quantwire::models
