// Sources that show the bytes of others in another order, in fixed memory. They may be read from
// any offset.

#pragma once

#include <filesystem>
#include <functional>
#include <stop_token>
#include <vector>

#include "quantwire/stream.h"

namespace quantwire::files {

// Fills `into` with whole rows, from the one numbered `first`.
using ReadRows = std::function<absl::Status(int64_t first, int64_t count, MutableBytes into)>;

Source RowSource(int64_t rows, int64_t row_size, ReadRows read);

// One after another. They are of one size.
Source Joined(std::vector<Source> parts);

// `run` bytes of `even`, then of `odd`, and so on. They are of one size.
Source Zipped(Source even, Source odd, int64_t run);
// Gives back `even` for a `side` of 0, and `odd` for 1.
Source Unzipped(Source both, int64_t run, int side);

// Where a source may keep temporary files, and what ends the writing of them.
struct Scratch {
  std::filesystem::path beside;
  std::stop_token stop;
};

// The transpose of a matrix of that shape. It lies in a temporary file from a first read until one
// reaches its end.
Source Transposed(Source matrix, int64_t rows, int64_t columns, Scratch scratch);

}  // namespace quantwire::files
