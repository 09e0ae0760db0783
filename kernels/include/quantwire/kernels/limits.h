// Bounds on the memory that one tensor may hold. They mean what `Limits` in
// proto/quantwire/v1/quantizer.proto says.

#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace quantwire::kernels {

struct Limits {
  int64_t max_parameters = int64_t{1} << 22;
  int64_t max_group_span = int64_t{32} << 20;
};

// The RESOURCE_EXHAUSTED status of passing the limit called `name`.
absl::Status LimitError(const std::string& name, const std::string& message);

// The name that `status` was given by LimitError, or "".
std::string LimitName(const absl::Status& status);

}  // namespace quantwire::kernels
