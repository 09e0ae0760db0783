// A tensor as another float type, converted as it is read.

#pragma once

#include <string>

#include "client/files/stored_tensor.h"

namespace quantwire::files {

// `dtype` is float16, bfloat16 or float32. Each row of `tensor` along its last axis must fill whole
// bytes and have parameters of its own, if it has any. The result keeps a copy of `client`.
absl::StatusOr<StoredTensor> Converted(const StoredTensor& tensor, const std::string& dtype,
                                       const Client& client, const ConvertOptions& options);

}  // namespace quantwire::files
