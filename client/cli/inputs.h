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

// Whether it names a file of statistics or an encoding.
bool IsJsonName(const std::filesystem::path& path);

// The tensors of a file, a pipe or a model's folder, with --from and --shape applied. `encoding`
// may name a file that describes a raw input.
absl::StatusOr<files::TensorFile> OpenTensors(const std::filesystem::path& path, const Flags& flags,
                                              const std::filesystem::path& encoding = {});
// The same, with the patterns checked.
absl::StatusOr<files::TensorFile> OpenInput(const std::filesystem::path& path, const Flags& flags,
                                            const std::filesystem::path& encoding = {});

// Has the bytes of a pipe kept in a temporary file as they are read.
absl::Status AllowRereading(const Flags& flags, files::StoredTensor& tensor);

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

// Among several tensors, integers with no encoding may be indices or masks and not codes.
bool NeedsChoosing(const Flags& flags, const files::TensorFile& file);

// Whether these are integers with no scale, which the normalizing flags take for values.
bool HoldsPixels(const Flags& flags, const files::TensorFile& file,
                 const files::StoredTensor& tensor);

// The encoding of the file that --encoding names, if any, and its shape, under the other flags.
absl::StatusOr<EncodingFile> EncodingFromFlags(const Flags& flags, EncodingFile otherwise = {});

// The flags that give an encoding, but for its parameters.
std::string AsFlags(const Encoding& encoding);

}  // namespace quantwire::cli
