// The header of numpy's .npy format, versions 1 to 3.

#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/files/file.h"
#include "quantwire/encoding.h"

namespace quantwire::files {

struct NpyHeader {
  // Empty for raw bytes, which is how numpy saves bfloat16 and float8.
  std::string dtype;
  int item_size = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
  // Where the data lies, which is the whole rest of the file.
  int64_t offset = 0;
  int64_t size = 0;
};

// Takes a file's first bytes.
bool StartsLikeNpy(const std::string& start);

absl::StatusOr<NpyHeader> ReadNpyHeader(const File& file);

// Whether numpy has this type.
bool IsNpyType(const std::string& dtype);

// For a row-major, little-endian array of a type that numpy has.
std::string FormatNpyHeader(const std::string& dtype, const Shape& shape);

}  // namespace quantwire::files
