#include "client/cli/files/stored_tensor.h"

#include <functional>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files/npy_header.h"
#include "client/cli/files/parameter_arrays.h"

namespace quantwire::cli {

bool IsWideFloat(const std::string& dtype) {
  return dtype == "float16" || dtype == "bfloat16" || dtype == "float32" || dtype == "float64";
}

int64_t ElementCount(const Shape& shape) {
  // Unsigned, since the axes before a 0 may overflow.
  return static_cast<int64_t>(
      std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()));
}

std::string Show(const Shape& shape) { return absl::StrCat("[", absl::StrJoin(shape, ", "), "]"); }

absl::StatusOr<TensorSource> Interpret(const StoredTensor& tensor) {
  const auto invalid = [&](const auto&... cause) {
    return absl::InvalidArgumentError(absl::StrCat(tensor.label, " ", cause...));
  };
  const StoredArray& array = tensor.array;
  TensorSource source{.shape = array.shape, .encoding = {.dtype = array.dtype}, .data = array.data};
  if (!tensor.description) {
    if (!array.dtype.empty()) return source;
    return invalid("holds raw bytes, as numpy saves bfloat16 and float8; name their type with ",
                   "--from");
  }
  source.encoding = tensor.description->encoding;
  source.shape = tensor.description->shape.value_or(array.shape);
  const std::string& dtype = source.encoding.dtype;
  const bool as_bits =
      !IsNpyType(dtype) && (array.dtype.empty() || absl::StartsWith(array.dtype, "uint"));
  if (!as_bits && !array.dtype.empty() && array.dtype != dtype) {
    return invalid("holds ", array.dtype, ", but its encoding is for ", dtype);
  }
  // Only packed codes, which are stored flat, have a shape other than their array's.
  if (source.shape != array.shape && (!as_bits || array.shape.size() != 1)) {
    return invalid("has shape ", Show(array.shape),
                   ", but its encoding has \"shape\": ", Show(source.shape));
  }

  absl::Status status;
  const auto attach = [&](const std::string& field, Source& stream) {
    const auto found = tensor.parameters.find(field);
    if (found == tensor.parameters.end()) return;
    if (auto values = ReadParameters(field, found->second, source.encoding)) {
      stream = *std::move(values);
    } else {
      status = invalid("has its ", field, " as ", found->second.dtype, ", which cannot hold one");
    }
  };
  ForEachParameter(attach, source.parameters);
  if (!status.ok()) return status;
  return source;
}

StoredArray ArrayFor(const ResultHeader& result, bool format_has_type) {
  if (format_has_type) return {.dtype = result.encoding.dtype, .shape = result.shape};
  const int64_t count = ElementCount(result.shape);
  const int64_t bytes = result.byte_count;
  if (bytes == count) return {.dtype = "uint8", .shape = result.shape};
  if (bytes - count == count) return {.dtype = "uint16", .shape = result.shape};
  return {.dtype = "uint8", .shape = {bytes}};
}

}  // namespace quantwire::cli
