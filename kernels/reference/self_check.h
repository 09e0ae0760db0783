// A check, taking milliseconds, that an engine computes correctly on the CPU that it runs on.

#pragma once

#include "absl/status/status.h"
#include "quantwire/kernels/engine.h"

namespace quantwire::reference {

// Compares a few small conversions with the reference. INTERNAL names the first that differs.
absl::Status SelfCheck(const kernels::Engine& engine);

}  // namespace quantwire::reference
