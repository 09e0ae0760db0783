// GGUF files as a container. A tensor of a type that we lack has ggml's name after "ggml:" as its
// type, so that it can be copied but never taken for one of ours.

#pragma once

#include <memory>

#include "client/files/container.h"
#include "client/files/gguf.h"

namespace quantwire::files {

// It reads all the parts of a split model, and writes only what came from GGUF, with its keys.
extern const Container kGguf;

StoredTensor StoredTensorOf(const GgufTensor& tensor);

// Fails for a tensor of a type that we lack, whose values therefore cannot be had.
absl::Status CheckReadable(const StoredTensor& tensor);

// The file that a plan makes, but for its data.
absl::StatusOr<Gguf> GgufFor(GgufMetadata metadata, const Plan& plan);

// Writes the header at once. With `finite`, a result that holds infinity is an error.
absl::StatusOr<std::unique_ptr<Writer>> WriteGguf(const Gguf& gguf, File& file, bool finite);

}  // namespace quantwire::files
