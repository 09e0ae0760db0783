// NVFP4 has a second scale for each tensor. Layers that inference engines load into one matrix must
// have the same.

#pragma once

#include <set>
#include <string>
#include <vector>

namespace quantwire::models {

// The sets of `quantized` weights that share one, as llm-compressor 0.15.0 finds them among all the
// model's `tensors`. Each weight is in one set, which may have no other.
std::vector<std::vector<std::string>> SharingScales(const std::set<std::string>& tensors,
                                                    const std::set<std::string>& quantized);

}  // namespace quantwire::models
