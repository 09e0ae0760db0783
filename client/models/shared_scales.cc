#include "client/models/shared_scales.h"

#include <algorithm>
#include <map>

#include "client/models/words.h"

namespace quantwire::models {
namespace {

// Layers of one parent. They are a set if all of `needed` are there.
struct Sharing {
  const char* needed;
  const char* optional = nullptr;
};

constexpr Sharing kSharings[] = {
    {"gate_proj up_proj"},
    {"w1 w3"},
    {"q_proj k_proj", "v_proj"},
    {"q_proj k_proj v_proj b_proj f_a_proj", "g_proj"},
    {"q_proj k_proj v_proj b_proj forget_gate.f_a_proj", "g_proj"},
    {"q_a_proj kv_a_proj_with_mqa", "g_proj"},
    {"wq_a wkv_a_with_mqa"},
    {"q_a_proj kv_proj"},
    {"wq_a wkv"},
    {"kv_proj gate_proj"},
    {"wkv wgate"},
    {"wk weights_proj"},
};

}  // namespace

std::vector<std::vector<std::string>> SharingScales(const std::set<std::string>& tensors,
                                                    const std::set<std::string>& quantized) {
  // Of sets that overlap, the largest holds, and then the first.
  std::multimap<size_t, std::vector<std::string>, std::greater<>> by_size;
  for (const auto& [needed, optional] : kSharings) {
    const std::vector<std::string> layers = Words(needed);
    const std::string first = layers[0] + ".weight";
    for (const std::string& name : tensors) {
      if (!("." + name).ends_with("." + first)) continue;
      const std::string parent = name.substr(0, name.size() - first.size());
      std::vector<std::string> set = layers;
      if (optional != nullptr) set.emplace_back(optional);
      for (std::string& layer : set) layer.insert(0, parent).append(".weight");
      if (optional != nullptr && !tensors.contains(set.back())) set.pop_back();
      if (std::ranges::all_of(set, [&](const auto& each) { return tensors.contains(each); })) {
        by_size.emplace(set.size(), set);
      }
    }
  }
  std::vector<std::vector<std::string>> sets;
  std::set<std::string> taken;
  for (auto& [size, set] : by_size) {
    if (std::ranges::any_of(set, [&](const auto& name) { return taken.contains(name); })) continue;
    taken.insert(set.begin(), set.end());
    std::erase_if(set, [&](const std::string& name) { return !quantized.contains(name); });
    if (!set.empty()) sets.push_back(std::move(set));
  }
  for (const std::string& name : quantized) {
    if (!taken.contains(name)) sets.push_back({name});
  }
  return sets;
}

}  // namespace quantwire::models
