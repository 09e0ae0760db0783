#include "client/files/parameter_arrays.h"

#include <bit>
#include <cstring>

#include "absl/strings/match.h"
#include "client/cpp/src/scale_types.h"
#include "client/files/sources.h"

namespace quantwire::files {
namespace {

using internal::FindScaleType;
using internal::ScaleType;

const ScaleType* NarrowScale(const std::string& field, const Encoding& encoding) {
  return field == "scale" ? FindScaleType(encoding.scale_dtype) : nullptr;
}

std::optional<Source> ReadZeroPoints(const StoredArray& array) {
  if (array.dtype == "int8") return WidenElements<int8_t, int32_t>(array.data);
  if (array.dtype == "uint8") return WidenElements<uint8_t, int32_t>(array.data);
  if (array.dtype == "int16") return WidenElements<int16_t, int32_t>(array.data);
  if (array.dtype == "uint16") return WidenElements<uint16_t, int32_t>(array.data);
  if (array.dtype == "int32") return array.data;
  return std::nullopt;
}

}  // namespace

ParameterType StoredType(const std::string& field, const Encoding& encoding) {
  const std::string& codes = encoding.dtype;
  if (field == "zero_point") {
    if (absl::EndsWith(codes, "int16")) return {codes, 2};
    return {absl::StartsWith(codes, "uint") ? "uint8" : "int8", 1};
  }
  const ScaleType* scale = NarrowScale(field, encoding);
  if (scale == nullptr) return {"float32"};
  // Most readers of safetensors have no name for the MX types' exponents.
  if (encoding.scale_dtype == "float8_e8m0fnu") return {"uint8", 1};
  return {scale->name, static_cast<int>(scale->size)};
}

Sink WriteParameters(const std::string& field, const Encoding& encoding, Sink sink) {
  return [size = StoredType(field, encoding).size, scale = NarrowScale(field, encoding),
          sink = std::move(sink), held = std::vector<std::byte>()](Bytes bytes) mutable {
    held.insert(held.end(), bytes.begin(), bytes.end());
    const int64_t count = std::ssize(held) / kParameterSize;
    for (int64_t i = 0; i < count; ++i) {
      uint32_t bits = 0;
      std::memcpy(&bits, &held[i * kParameterSize], sizeof bits);
      if (scale != nullptr) bits = scale->narrow(std::bit_cast<float>(bits));
      // The rest of these four bytes is written over by the next value.
      std::memcpy(&held[i * size], &bits, sizeof bits);
    }
    absl::Status status = sink(std::span(held).first(count * size));
    held.erase(held.begin(), held.begin() + count * kParameterSize);
    return status;
  };
}

std::optional<Source> ReadParameters(const std::string& field, const StoredArray& array,
                                     const Encoding& encoding) {
  if (field == "zero_point") return ReadZeroPoints(array);
  if (array.dtype == "float32") return array.data;
  if (array.dtype != StoredType(field, encoding).dtype) return std::nullopt;
  const ScaleType& scale = *NarrowScale(field, encoding);
  return scale.size == 1 ? MapElements<uint8_t>(array.data, scale.widen)
                         : MapElements<uint16_t>(array.data, scale.widen);
}

}  // namespace quantwire::files
