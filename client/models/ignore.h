// The "ignore" list of a quantization_config: the layers that a loader must not take for quantized.
//
// Loaders agree that an entry which starts with "re:" is matched from the start of a layer's name.
// Any other entry is the whole name to transformers and vLLM, its end to SGLang 1.0, and any part
// of it, in any case, to SGLang 0.5.9. They also rename and fuse layers as they load them. So
// each entry is as wide as it can be without covering a quantized layer under any of these rules.

#pragma once

#include <set>
#include <string>
#include <vector>

namespace quantwire::models {

struct LayerNames {
  // Both have the engines' names for fused layers beside the checkpoint's.
  std::set<std::string> quantized;
  std::set<std::string> plain;
  // Modules that were left alone, each of which gets an entry unless a layer in it is quantized.
  std::set<std::string> plain_modules;
};

// `skip` has the shell patterns of --skip.
std::vector<std::string> IgnoreList(const LayerNames& names, const std::vector<std::string>& skip);

}  // namespace quantwire::models
