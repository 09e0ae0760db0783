// Parameter arrays, which travel as float32 or int32 and are stored in the narrowest type that the
// encoding vouches for. Only bits move: the service has done any rounding.

#pragma once

#include <optional>
#include <string>

#include "client/files/stored_tensor.h"

namespace quantwire::files {

// The bytes of a value as it travels.
inline constexpr int64_t kParameterSize = 4;

struct ParameterType {
  std::string dtype;
  int64_t size = kParameterSize;
};

// The type to store the values in that the service computed for this field of `encoding`.
ParameterType StoredType(const std::string& field, const Encoding& encoding);

// Takes such values, cut anywhere, and passes them to `sink` in that type.
Sink WriteParameters(const std::string& field, const Encoding& encoding, Sink sink);

// The values of `array` as they travel, or nothing if its type does not suit the field.
std::optional<Source> ReadParameters(const std::string& field, const StoredArray& array,
                                     const Encoding& encoding);

}  // namespace quantwire::files
