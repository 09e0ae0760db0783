#include "client/models/ignore.h"

#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/models/layers.h"

namespace quantwire::models {
namespace {

using NameSet = std::set<std::string, std::less<>>;

constexpr char kAnyPrefix[] = R"(re:(.*\.)?)";
constexpr char kAndInside[] = R"((\..*)?$)";
// No name holds it, so it can stand for a name's start.
constexpr char kStart[] = "\n";

std::string Escaped(std::string_view name) {
  std::string escaped;
  for (const char c : name) {
    if (absl::StrContains(R"(\.^$*+?()[]{}|)", c)) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string Dotted(std::string_view name) { return "." + std::string(name) + "."; }

// Removes the needles that occur in `text`. A model may have tens of thousands of both, so this
// looks each place up instead of trying each needle.
void EraseOccurring(std::string_view text, NameSet& needles) {
  for (; !text.empty(); text.remove_prefix(1)) {
    std::string_view start = text;
    for (auto next = needles.upper_bound(start); next != needles.begin();
         next = needles.upper_bound(start)) {
      const std::string& needle = *--next;
      if (start.starts_with(needle)) {
        needles.erase(next);
      } else {
        start = {start.begin(), std::ranges::mismatch(start, needle).in1};
      }
    }
  }
}

// "b.2.c" has "c" and "b.2.c", shortest first. A number alone would say too little.
std::vector<std::string_view> Tails(std::string_view module) {
  std::vector<std::string_view> tails;
  for (size_t at = module.size(); at-- > 0;) {
    if ((at == 0 || module[at - 1] == '.') && !absl::ascii_isdigit(module[at])) {
      tails.push_back(module.substr(at));
    }
  }
  return tails;
}

// The entries that cover modules whole, by as little of their names as will do.
std::set<std::string> ModuleEntries(const LayerNames& names) {
  NameSet safe;
  for (const std::string& module : names.plain_modules) {
    for (const std::string_view tail : Tails(module)) safe.insert(Dotted(tail));
    safe.insert(kStart + Dotted(module));
  }
  for (const std::string& layer : names.quantized) EraseOccurring(kStart + Dotted(layer), safe);

  std::set<std::string> entries;
  for (const std::string& module : names.plain_modules) {
    const std::vector<std::string_view> tails = Tails(module);
    const auto tail = std::ranges::find_if(tails, [&](auto t) { return safe.contains(Dotted(t)); });
    if (tail != tails.end()) {
      entries.insert(absl::StrCat(kAnyPrefix, Escaped(*tail), kAndInside));
    } else if (safe.contains(kStart + Dotted(module))) {
      entries.insert(absl::StrCat("re:", Escaped(module), kAndInside));
    }
  }
  return entries;
}

// A bare name is best where it is safe, since vLLM renames those as it does the tensors.
std::vector<std::string> LayerEntries(const LayerNames& names) {
  std::set<std::string> layers = names.plain;
  layers.insert("lm_head");
  NameSet safe;
  for (const std::string& layer : layers) {
    // One word could be part of a name that only an engine uses.
    if (absl::StrContains(layer, '.') || layer == "lm_head") {
      safe.insert(absl::AsciiStrToLower(layer));
    }
  }
  for (const std::string& layer : names.quantized) {
    EraseOccurring(absl::AsciiStrToLower(layer), safe);
  }
  std::vector<std::string> entries;
  for (const std::string& layer : layers) {
    if (names.quantized.contains(layer)) continue;
    const bool bare = safe.contains(absl::AsciiStrToLower(layer));
    entries.push_back(bare ? layer : absl::StrCat("re:", Escaped(layer), "$"));
  }
  return entries;
}

// An entry for the layers that a pattern matches, under any prefix. There is none where that would
// cover a quantized layer or no plain one, or for a pattern with brackets or the like.
std::optional<std::string> PatternEntry(const std::string& pattern, const LayerNames& names) {
  const std::string glob(absl::StripSuffix(pattern, ".weight"));
  const auto covered = [&](const std::string& layer) {
    return fnmatch(glob.c_str(), layer.c_str(), 0) == 0 ||
           fnmatch(("*." + glob).c_str(), layer.c_str(), 0) == 0;
  };
  if (glob.find_first_of(R"([]\(){}|+^$)") != std::string::npos ||
      std::ranges::any_of(names.quantized, covered) || std::ranges::none_of(names.plain, covered)) {
    return std::nullopt;
  }
  return absl::StrCat(kAnyPrefix,
                      absl::StrReplaceAll(glob, {{".", R"(\.)"}, {"*", ".*"}, {"?", "."}}), "$");
}

}  // namespace

std::vector<std::string> IgnoreList(const LayerNames& names, const std::vector<std::string>& skip) {
  std::vector<std::string> entries = LayerEntries(names);
  for (const std::string& expression : HeadAndRouterExpressions()) {
    entries.push_back("re:" + expression);
  }
  std::ranges::copy(ModuleEntries(names), std::back_inserter(entries));
  for (const std::string& pattern : skip) {
    if (const auto entry = PatternEntry(pattern, names)) entries.push_back(*entry);
  }
  return entries;
}

}  // namespace quantwire::models
