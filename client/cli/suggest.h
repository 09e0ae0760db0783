// Messages for mistyped names.

#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace quantwire::cli {

// Those of this program's kernels.
std::vector<std::string> TypeNames();
std::vector<std::string> ProfileNames();

// OK if `name` is one of `known`. Otherwise the message suggests the nearest, and lists them all.
// `kind` is what they are the names of, such as "type".
absl::Status CheckName(const std::string& kind, const std::string& name,
                       const std::vector<std::string>& known);

}  // namespace quantwire::cli
