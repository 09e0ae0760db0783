#include "client/files/stored_tensor.h"

#include <functional>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/files/npy_header.h"
#include "client/files/parameter_arrays.h"
#include "client/files/sources.h"

namespace quantwire::files {

bool IsWideFloat(const std::string& dtype) {
  return dtype == "float16" || dtype == "bfloat16" || dtype == "float32" || dtype == "float64";
}

int64_t ElementCount(const Shape& shape) {
  // Unsigned, since the axes before a 0 may overflow.
  return static_cast<int64_t>(
      std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()));
}

std::string Show(const Shape& shape) { return absl::StrCat("[", absl::StrJoin(shape, ", "), "]"); }

const std::string& TypeOf(const StoredTensor& tensor) {
  return tensor.description ? tensor.description->encoding.dtype : tensor.array.dtype;
}

Content ContentOf(const StoredTensor& tensor) {
  if (IsWideFloat(TypeOf(tensor))) return Content::kValues;
  if (!tensor.description) return Content::kUnknown;
  const Encoding& encoding = tensor.description->encoding;
  // An empty tensor may have groups and no scale.
  const bool scaled = !encoding.scale.empty() || !tensor.parameters.empty() || encoding.axis ||
                      !encoding.block_shape.empty();
  return absl::StartsWith(encoding.dtype, "float") && !scaled ? Content::kValues : Content::kCodes;
}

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

std::optional<TensorSource> AsNumbers(const StoredArray& array, const Capabilities& capabilities) {
  // Flat, since a file allows more axes than the service.
  const Shape flat = {ElementCount(array.shape)};
  const auto as_float64 = [&](Source data) {
    return TensorSource{flat, {.dtype = "float64"}, std::move(data)};
  };
  if (array.dtype == "int64") return as_float64(WidenElements<int64_t, double>(array.data));
  if (array.dtype == "uint64") return as_float64(WidenElements<uint64_t, double>(array.data));
  if (array.dtype == "uint32") return as_float64(WidenElements<uint32_t, double>(array.data));
  TensorSource source{flat, {.dtype = array.dtype == "bool" ? "uint8" : array.dtype}, array.data};
  if (!IsWideFloat(array.dtype)) source.encoding.scale = {1};
  const auto known =
      std::ranges::count(capabilities.types, source.encoding.dtype, &Capabilities::Type::name);
  return known != 0 ? std::optional(source) : std::nullopt;
}

StoredArray ArrayFor(const ResultHeader& result, bool format_has_type) {
  if (format_has_type) return {.dtype = result.encoding.dtype, .shape = result.shape};
  const int64_t count = ElementCount(result.shape);
  const int64_t bytes = result.byte_count;
  if (bytes == count) return {.dtype = "uint8", .shape = result.shape};
  if (bytes - count == count) return {.dtype = "uint16", .shape = result.shape};
  return {.dtype = "uint8", .shape = {bytes}};
}

}  // namespace quantwire::files
