// Tensors in .npy files. A file holds plain floats, or codes, whose encoding is in a JSON file of
// the same name with ".json" appended.

#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/files/outputs.h"
#include "client/cli/files/tensor_file.h"

namespace quantwire::cli {

std::filesystem::path EncodingPath(const std::filesystem::path& npy);

// The tensor is named as its file is. See OpenTensorFile for `scratch`.
absl::StatusOr<StoredTensor> ReadNpy(const std::shared_ptr<File>& file,
                                     const std::filesystem::path& scratch,
                                     const std::stop_token& stop);

// Writes one tensor of `dtype` to `file`, and adds the file for its encoding to `outputs`. Plain
// floats have none, so one that is there is retired, or else warned of.
absl::StatusOr<std::unique_ptr<TensorWriter>> WriteNpy(File& file, const std::string& dtype,
                                                       Outputs& outputs,
                                                       std::vector<std::string>& warnings);

}  // namespace quantwire::cli
