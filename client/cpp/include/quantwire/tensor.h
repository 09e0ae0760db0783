// A tensor in memory: its shape, its encoding and its bytes.
//
//   std::vector<float> values(4 * 768);
//   Tensor x = View(values, {4, 768});
//   Tensor half{.shape = {4, 768}, .encoding = {.dtype = "float16"}, .data = raw_bytes};

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "quantwire/encoding.h"

namespace quantwire {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// How a tensor's bytes reach the kernels: inside gRPC messages, through shared memory, or where
// they lie. Only a report has kEmbedded.
enum class Lane { kAuto, kStream, kShared, kEmbedded };

// As `ErrorReport` in proto/quantwire/v1/quantizer.proto.
struct ErrorReport {
  double max_error = 0;
  double mse = 0;
  double sqnr = 0;
};

// As `Report`, with the lane that the call used.
struct Report {
  int64_t count = 0;
  int64_t clipped_low = 0;
  int64_t clipped_high = 0;
  int64_t nan_count = 0;
  std::optional<ErrorReport> error{};
  Lane lane = Lane::kAuto;
  int64_t overflow_count = 0;
  // Sentences for the user. The client prints nothing itself.
  std::vector<std::string> warnings{};
};

// Copies share their bytes.
struct Tensor {
  Shape shape{};
  Encoding encoding{};
  // Row-major and little-endian.
  Bytes data{};
  // Keeps `data` alive. Null where the bytes are the caller's.
  std::shared_ptr<const void> owner{};
  // Of the call that made this tensor.
  Report report{};

  // The bytes as values of T, for which they must be aligned, as those that we allocate are.
  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(data.data()), data.size() / sizeof(T)};
  }

  // The codes of a type narrower than a byte, one to an element.
  absl::StatusOr<std::vector<int8_t>> Unpack() const;

  // To and from the `QuantizedTensor` message, which Protobuf limits to 2 GiB.
  absl::StatusOr<std::string> ToBytes() const;
  static absl::StatusOr<Tensor> FromBytes(std::string_view bytes);
};

namespace internal {
constexpr const char* Dtype(const double*) { return "float64"; }
constexpr const char* Dtype(const float*) { return "float32"; }
constexpr const char* Dtype(const int32_t*) { return "int32"; }
constexpr const char* Dtype(const int16_t*) { return "int16"; }
constexpr const char* Dtype(const uint16_t*) { return "uint16"; }
constexpr const char* Dtype(const int8_t*) { return "int8"; }
constexpr const char* Dtype(const uint8_t*) { return "uint8"; }
}  // namespace internal

// A tensor over the caller's contiguous values, which must outlive it. Their C++ type gives the
// `dtype` unless `encoding` has one.
template <class Values>
Tensor View(const Values& values, const Shape& shape, Encoding encoding = {}) {
  const std::span span(values);
  if (encoding.dtype.empty()) encoding.dtype = internal::Dtype(span.data());
  return {.shape = shape, .encoding = std::move(encoding), .data = std::as_bytes(span)};
}

// Writable memory from Client::Empty. Copies share it, and it lasts as long as any of them does,
// whatever becomes of the client or the server.
struct Buffer {
  MutableBytes data{};
  std::shared_ptr<void> owner{};
  // Whether the server can reach it without a copy.
  bool shared = false;

  template <class T>
  std::span<T> values() const {
    return {reinterpret_cast<T*>(data.data()), data.size() / sizeof(T)};
  }
};

}  // namespace quantwire
