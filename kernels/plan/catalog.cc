#include "quantwire/kernels/catalog.h"

#include "absl/strings/str_join.h"
#include "kernels/engine/errors.h"
#include "kernels/formats/format.h"
#include "kernels/plan/profiles.h"

namespace quantwire::kernels {

bool TypeSet::Has(const Format& format) const {
  for (size_t at = 0; (at = names_.find(format.name, at)) != std::string_view::npos; ++at) {
    const size_t end = at + format.name.size();
    if ((at == 0 || names_[at - 1] == ' ') && (end == names_.size() || names_[end] == ',')) {
      return true;
    }
  }
  return names_ == kAll;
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
