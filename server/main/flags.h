// The flags of quantwire-server, and the QUANTWIRE_* variables that stand in for them.

#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "server/config.h"
#include "server/core/log.h"

namespace quantwire::server {

struct Flags {
  Config config;
  Level log_level = Level::kInfo;
  bool exit_with_stdin = false;
};

// Gives nothing if it has printed the help or the version.
absl::StatusOr<std::optional<Flags>> ParseFlags(int argc, char** argv);

}  // namespace quantwire::server
