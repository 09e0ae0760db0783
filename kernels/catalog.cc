#include "quantwire/kernels/catalog.h"

#include "absl/strings/str_join.h"
#include "kernels/profiles.h"
#include "kernels/types.h"

namespace quantwire::kernels {

std::string Coverage(const Profile& profile) {
  if (profile.quantizes == TypeSet::All()) return "every operation and type";
  std::vector<std::string> parts;
  const auto add = [&](const std::string& operation, TypeSet types) {
    if (!types.empty()) parts.push_back(operation + " " + types.Names());
  };
  add("quantize to", profile.quantizes);
  add("dequantize from", profile.dequantizes);
  add("requantize from " + profile.rescales_from.Names() + " to", profile.rescales_to);
  add("cast between", profile.casts);
  return absl::StrJoin(parts, "; ");
}

std::vector<TypeInfo> ListTypes() {
  std::vector<TypeInfo> types;
  for (const Type& type : kTypes) {
    types.push_back({std::string(type.name), static_cast<int>(type.unit_elements),
                     static_cast<int>(type.unit_bytes), type.kind == Kind::kBit});
  }
  return types;
}

std::vector<ProfileInfo> ListProfiles() {
  std::vector<ProfileInfo> profiles;
  for (const Profile& profile : kProfiles) {
    profiles.push_back({std::string(profile.name), Coverage(profile)});
  }
  return profiles;
}

}  // namespace quantwire::kernels
