// Files of tensors, whichever their format.

#pragma once

#include <filesystem>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "client/cli/files/stored_tensor.h"

namespace quantwire::cli {

enum class Format { kNpy, kSafetensors };

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  Format format = Format::kSafetensors;
  // In the order of their data.
  std::vector<StoredTensor> tensors{};
  // What a safetensors file says besides its tensors' encodings.
  Metadata metadata{};
};

// The bytes of the tensors' own arrays.
int64_t DataSize(const TensorFile& file);

absl::StatusOr<TensorFile> OpenSafetensors(const std::filesystem::path& path);

// Tells the format by the contents. An array in Fortran order is first rewritten to a temporary
// file beside `scratch`.
absl::StatusOr<TensorFile> OpenTensorFile(const std::filesystem::path& path,
                                          const std::filesystem::path& scratch,
                                          const std::stop_token& stop);

// Writes tensors one after another.
class TensorWriter {
 public:
  virtual ~TensorWriter() = default;

  // The sink for a conversion, whose result then goes to End.
  virtual TensorSink Begin(const std::string& name) = 0;
  virtual absl::Status End(const Tensor& result) = 0;
  // Writes a tensor as it is, where the format has room for more than one.
  virtual absl::Status Keep(const StoredTensor& tensor) = 0;
  virtual absl::Status Finish() = 0;
};

}  // namespace quantwire::cli
