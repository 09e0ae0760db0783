// Sources and sinks, for tensors that need not fit in memory. They are called on the thread that
// called the client, and an error of theirs ends the call and comes back unchanged.
//
//   TensorSource input{.shape = {rows, 768}, .encoding = {.dtype = "float32"},
//                      .data = {.size = rows * 768 * 4, .read = ReadFromFile}};
//   client.Convert(input, {.encoding = {.dtype = "int8", .axis = 0}}, {.data = WriteToFile});

#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "quantwire/encoding.h"
#include "quantwire/tensor.h"

namespace quantwire {

struct Source {
  // In bytes.
  int64_t size = 0;
  // Fills all of `into` with the bytes at `offset`. Reads follow each other without gaps, and start
  // again from 0 when the tensor has to be sent again.
  std::function<absl::Status(int64_t offset, MutableBytes into)> read{};
  // Set for a pipe or the like. Once it has been read from, a failed call is not tried again.
  bool once = false;
};

// Takes the next bytes, cut anywhere and valid until it returns. It sees each byte once, however
// often the call is retried. What it took is whole only if the call succeeds.
using Sink = std::function<absl::Status(Bytes bytes)>;

// The parameter arrays of an encoding as streams of little-endian float32 values, or int32 for the
// zero point. Each that is set stands in for the field of the same name in `Encoding`.
template <class Stream>
struct ParameterStreams {
  Stream scale{};
  Stream multiplier{};
  Stream zero_point{};
  Stream offset{};
  Stream min{};
  Stream max{};
  Stream tensor_scale{};
};

struct TensorSource {
  Shape shape{};
  Encoding encoding{};
  Source data{};
  ParameterStreams<Source> parameters{};
};

// What to convert to.
struct Target {
  Encoding encoding{};
  ParameterStreams<Source> parameters{};
  // Round values to a float type as they are, instead of computing a scale.
  bool cast = false;
};

// As `ResultHeader` in proto/quantwire/v1/quantizer.proto.
struct ResultHeader {
  Shape shape{};
  Encoding encoding{};
  Shape parameter_shape{};
  int64_t byte_count = 0;
};

struct TensorSink {
  // Called once, before any bytes.
  std::function<absl::Status(const ResultHeader&)> header{};
  Sink data{};
  // For the parameters that the server computes. Those with no sink are kept in the result.
  ParameterStreams<Sink> parameters{};
};

}  // namespace quantwire
