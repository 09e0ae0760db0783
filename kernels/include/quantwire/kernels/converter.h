// Converts one tensor, which may arrive in pieces cut anywhere, in fixed memory.
//
//   auto converter = Converter::Create(engine, {
//       .input = {.shape = {4, 768}, .source = {.dtype = "float32"}},
//       .target = {.dtype = "int8", .parameters = {.scale = {0.1f}}}});
//   for (Bytes piece : pieces) {
//     for (;;) {
//       absl::StatusOr<Progress> step = converter->Step(piece, buffer);
//       if (step->consumed == 0 && step->produced == 0) break;
//       piece = piece.subspan(step->consumed);
//       Write(buffer.first(step->produced));
//     }
//   }
//   absl::StatusOr<Report> report = converter->Finish();
//
// Bad arguments give INVALID_ARGUMENT and a passed limit RESOURCE_EXHAUSTED. After an error the
// converter may only be destroyed. One thread at a time may use it. A failed allocation throws
// std::bad_alloc. The caller's rounding mode and flushing of subnormals change no result.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/engine.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

// As `ConvertHeader` in proto/quantwire/v1/quantizer.proto.
struct Conversion {
  Input input{};
  Encoding target{};
  bool cast = false;
  bool measure_error = false;
  std::vector<float> importance{};
};

// As `ResultHeader`.
struct Result {
  std::vector<int64_t> shape;
  Encoding encoding;
  std::vector<int64_t> parameter_shape;
  int64_t byte_count = 0;
  // "quantize", "dequantize", "requantize" or "cast".
  std::string operation;
};

// As `ErrorReport`.
struct ErrorReport {
  double max_error = 0;
  double mse = 0;
  double sqnr = 0;
};

// As `Report`.
struct Report {
  int64_t count = 0;
  int64_t clipped_low = 0;
  int64_t clipped_high = 0;
  int64_t nan_count = 0;
  std::optional<ErrorReport> error{};
  int64_t overflow_count = 0;
  std::vector<std::string> warnings{};
};

// The bytes that a step took from the front of its input, and wrote to the front of its output.
struct Progress {
  size_t consumed = 0;
  size_t produced = 0;
};

class Converter {
 public:
  // An output with this much room, or with room for the rest of the result, never stalls a step.
  static constexpr size_t kMinOutput = 1024;

  // Validates the conversion. Allocates nothing in proportion to its shape.
  static absl::StatusOr<Converter> Create(const Engine& engine, Conversion conversion,
                                          const Limits& limits = {});

  Converter(Converter&& other) noexcept;
  Converter& operator=(Converter&& other) noexcept;
  ~Converter();

  const Result& result() const;

  // Takes the next values of the arrays named in `Input::streamed`.
  absl::Status PushParameters(const Parameters& source, const Parameters& target);

  // Converts what `input` and the room in `output` allow, up to some tens of milliseconds' worth;
  // the two must not overlap. Call it again with what is left of the input, even if that is
  // nothing, until it makes no progress. Input beyond the tensor's end is an error. Neither buffer
  // needs any alignment, and input that changes during the call gives wrong codes and nothing
  // worse.
  absl::StatusOr<Progress> Step(Bytes input, MutableBytes output);

  // Hands over the computed parameters of up to `max_groups` more groups; empty arrays
  // mean that none are waiting. Call it until then after each step: they are held until taken.
  Parameters TakeParameters(int64_t max_groups);

  // The input bytes still expected, and the result bytes still to come. The tensor is converted
  // when both are 0, which for an empty one is at once.
  int64_t input_left() const;
  int64_t output_left() const;

  // The most heap memory, in bytes, that this tensor holds at once if it is pushed pieces of up to
  // `piece_size` bytes.
  int64_t MemoryBound(int64_t piece_size) const;

  // The report, or an error if bytes or streamed parameters are missing.
  absl::StatusOr<Report> Finish() const;

 private:
  friend struct ConverterInternals;
  class Impl;
  explicit Converter(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace quantwire::kernels
