// Chooses among the jobs of one command by its arguments, and refuses flags that do not suit the
// job.

#pragma once

#include <CLI/CLI.hpp>

#include "absl/status/status.h"
#include "client/cli/commands.h"

namespace quantwire::cli {

absl::Status RunConversion(const CLI::App& command, Operation operation, const Flags& flags);
absl::Status RunComparison(const CLI::App& command, const Flags& flags);

}  // namespace quantwire::cli
