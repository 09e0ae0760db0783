// The tensors that a command reads, and which of them it works on.

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands.h"
#include "client/files/container.h"

namespace quantwire::cli {

// The tensors of a file, or of a model's folder, with --from applied and the patterns checked.
// Temporary files go beside the output, or without one to the system's folder for them.
absl::StatusOr<files::TensorFile> OpenInput(const std::filesystem::path& path, const Flags& flags);

// The scales in a shard of a quantized checkpoint would pass for weights, and its codes for plain
// integers. With --include, the user has said which tensors are meant.
absl::Status CheckNotFromCheckpoint(const Flags& flags, const files::TensorFile& file);

// A warning, if any chosen tensor is a quantized checkpoint's codes or scales, and has no encoding
// that says so.
std::vector<std::string> WarnOfRawCodes(const Flags& flags, const files::TensorFile& file);

// That each pattern matches some name, as one with a slip in it would not.
absl::Status CheckPatterns(const Flags& flags, const std::vector<std::string>& names);

// Why the patterns leave this name out, if they do.
std::optional<std::string> Excluded(const Flags& flags, const std::string& name);

// The encoding of the file that --encoding names, if any, and its shape, under the other flags.
absl::StatusOr<EncodingFile> EncodingFromFlags(const Flags& flags, EncodingFile otherwise = {});

// The flags that give an encoding, but for its parameters.
std::string AsFlags(const Encoding& encoding);

}  // namespace quantwire::cli
