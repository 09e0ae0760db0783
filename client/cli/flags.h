// The flags of each command.

#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"

namespace quantwire::cli {

// Headings of the help, which also tell what kind a flag is.
inline constexpr char kEncodingGroup[] = "Encoding of the codes";
inline constexpr char kNormalizingGroup[] = "Normalizing the values first";
inline constexpr char kGgufGroup[] = "With a --scheme for GGUF, as in llama-quantize";

void AddConvertFlags(CLI::App& command, Operation operation, Flags& flags);
void AddCalibrateFlags(CLI::App& command, Flags& flags);
void AddInspectFlags(CLI::App& command, Flags& flags);
void AddCompareFlags(CLI::App& command, Flags& flags);
void AddHealthFlags(CLI::App& command, Flags& flags);

}  // namespace quantwire::cli
