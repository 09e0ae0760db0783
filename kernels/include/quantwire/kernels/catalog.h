// The types and profiles that the kernels know, for listings and help texts.

#pragma once

#include <string>
#include <vector>

namespace quantwire::kernels {

// As `TypeInfo` in proto/quantwire/v1/quantizer.proto.
struct TypeInfo {
  std::string name;
  int unit_elements = 1;
  int unit_bytes = 1;
  bool padded_rows = false;
};

// As `ProfileInfo`.
struct ProfileInfo {
  std::string name;
  std::string covers;
};

std::vector<TypeInfo> ListTypes();
std::vector<ProfileInfo> ListProfiles();

}  // namespace quantwire::kernels
