// What every command that writes tensors does once it has its plans.

#pragma once

#include <cstdint>
#include <functional>

#include "client/cli/commands.h"
#include "client/cli/summary.h"
#include "client/files/runner.h"

namespace quantwire::cli {

// Lets `write` run plans, under a progress bar of `total` bytes of input. Then commits `outputs`
// and prints `summary`, with what became of each tensor.
absl::Status RunAndReport(const Flags& flags, const Service& service, Summary& summary,
                          files::Outputs& outputs, int64_t total,
                          const std::function<absl::Status(files::Runner&)>& write);
// The same, with a service of its own.
absl::Status RunAndReport(const Flags& flags, Summary& summary, files::Outputs& outputs,
                          int64_t total, const std::function<absl::Status(files::Runner&)>& write);

}  // namespace quantwire::cli
