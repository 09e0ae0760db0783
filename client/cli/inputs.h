// The tensors that a command reads, and which of them it works on.

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands.h"
#include "client/cli/files/tensor_file.h"

namespace quantwire::cli {

// The tensors of a file, or of a model's folder, with --from applied and the patterns checked.
// Temporary files go beside the output, or without one to the system's folder for them.
absl::StatusOr<TensorFile> OpenInput(const std::filesystem::path& path, const Flags& flags);

// The scales in a shard of a quantized checkpoint would pass for weights, and its codes for plain
// integers. With --include, the user has said which tensors are meant.
absl::Status CheckNotFromCheckpoint(const std::filesystem::path& path, const Flags& flags,
                                    const TensorFile& file);

// A warning, if any chosen tensor is a quantized checkpoint's codes or scales, and has no encoding
// that says so.
std::vector<std::string> WarnOfRawCodes(const std::filesystem::path& path, const Flags& flags,
                                        const TensorFile& file);

// That each pattern matches some name, as one with a slip in it would not.
absl::Status CheckPatterns(const Flags& flags, const std::vector<std::string>& names);

// Why the patterns leave this name out, if they do.
std::optional<std::string> Excluded(const Flags& flags, const std::string& name);

enum class Content {
  kValues,
  kCodes,
  // Integers or narrow floats with no word on what they stand for.
  kUnknown,
};

Content ContentOf(const StoredTensor& tensor);

// The tensor's type: that of its codes, not of the array that holds their bits.
const std::string& TypeOf(const StoredTensor& tensor);

// Why a tensor of this shape cannot have the groups of `encoding`, where its rank is the cause.
std::optional<std::string> LacksAxis(const Shape& shape, const Encoding& encoding);

// The encoding of the file that --encoding names, if any, and its shape, under the other flags.
absl::StatusOr<EncodingFile> EncodingFromFlags(const Flags& flags, EncodingFile otherwise = {});

// The flags that give an encoding, but for its parameters.
std::string AsFlags(const Encoding& encoding);

}  // namespace quantwire::cli
