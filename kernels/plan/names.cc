#include "kernels/plan/names.h"

#include <span>

#include "absl/strings/ascii.h"

namespace quantwire::kernels {
namespace {

struct Alias {
  std::string_view typed;
  std::string_view canonical;
};

constexpr Alias kTypeAliases[] = {
#include "types.inc"
};

constexpr Alias kProfileAliases[] = {
#include "profiles.inc"
};

std::string Canonical(std::string_view typed, std::span<const Alias> aliases) {
  std::string name(typed);
  absl::AsciiStrToLower(&name);
  for (const Alias& alias : aliases) {
    if (alias.typed == name) return std::string(alias.canonical);
  }
  return name;
}

}  // namespace

std::string CanonicalType(std::string_view name) { return Canonical(name, kTypeAliases); }
std::string CanonicalProfile(std::string_view name) { return Canonical(name, kProfileAliases); }

}  // namespace quantwire::kernels
