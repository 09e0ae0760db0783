// The commands' flags and their help.

#pragma once

#include <stop_token>

#include "absl/status/status.h"

namespace quantwire::cli {

// Runs the command that the arguments name, or prints the help that they ask for.
absl::Status RunCommandLine(int argc, char** argv, const std::stop_token& stop);

}  // namespace quantwire::cli
