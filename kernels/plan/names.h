// The names that people type for types and profiles, from the table in kernels/aliases.json.
//
//   CanonicalType("FP16") == "float16";  CanonicalType("Q4_0") == "q4_0";
//
// A name that is not known comes back in lower case, for validation to refuse.

#pragma once

#include <string>
#include <string_view>

namespace quantwire::kernels {

std::string CanonicalType(std::string_view name);
std::string CanonicalProfile(std::string_view name);

}  // namespace quantwire::kernels
