// Rewrites a column-major array as a row-major one, from file to file in fixed memory.

#pragma once

#include <cstdint>
#include <stop_token>

#include "absl/status/status.h"
#include "client/files/file.h"
#include "quantwire/encoding.h"

namespace quantwire::files {

// The array starts at `offset` in `from` and at 0 in `to`. It has at least one axis and one
// element, of 1, 2, 4 or 8 bytes.
absl::Status Transpose(const File& from, int64_t offset, const Shape& shape, int item_size,
                       File& to, const std::stop_token& stop);

}  // namespace quantwire::files
