#include "quantwire/kernels/catalog.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/engine/errors.h"
#include "kernels/formats/format.h"
#include "kernels/plan/profiles.h"

namespace quantwire::kernels {

bool TypeSet::Has(const Format& format) const {
  const absl::string_view wanted(format.name.data(), format.name.size());
  return names_ == kAll || absl::c_linear_search(absl::StrSplit(names_.data(), ", "), wanted);
}

std::string Coverage(const Profile& profile) {
  if (profile.quantizes.names() == TypeSet::kAll) return "every operation and type";
  std::vector<std::string> parts;
  const auto add = [&](const std::string& operation, TypeSet types) {
    if (!types.names().empty()) parts.push_back(operation + " " + Text(types.names()));
  };
  add("quantize to", profile.quantizes);
  add("dequantize from", profile.dequantizes);
  add("requantize from " + Text(profile.rescales_from.names()) + " to", profile.rescales_to);
  add("cast between", profile.casts);
  return absl::StrJoin(parts, "; ");
}

std::vector<TypeInfo> ListTypes() {
  std::vector<TypeInfo> types;
  for (const Format& format : FormatsOf(kScalarLoops)) {
    types.push_back({std::string(format.name), static_cast<int>(format.unit_elements),
                     static_cast<int>(format.unit_bytes), format.padded_rows});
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
