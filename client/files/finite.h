// Finds NaN and infinity among the bytes of a GGUF tensor: in its floats, or its blocks' scales.

#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "client/files/ggml_types.h"
#include "quantwire/stream.h"

namespace quantwire::files {

// Returns `fault` if there is any in `bytes`, which are those of `tensor` at `offset`. They may be
// cut anywhere: a number that starts before them is read from `tensor`.
absl::Status CheckFinite(const GgmlType& type, const Source& tensor, int64_t offset, Bytes bytes,
                         const absl::Status& fault);

// `tensor`, but that a read of any fails with `fault`.
Source RefusingNonFinite(const GgmlType& type, Source tensor, absl::Status fault);

}  // namespace quantwire::files
