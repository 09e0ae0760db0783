// Finds the range and the histogram of each group of a tensor, and turns them into an encoding.
//
//   auto observer = Observer::Create(engine, {
//       .input = {.shape = {n, 768}, .source = {.dtype = "float32"}},
//       .granularity = {.axis = 1}, .range_only = true});
//   while (!bytes.empty()) bytes = bytes.subspan(*observer->Step(bytes));
//   auto encoding = Calibrate({.statistics = observer->TakeStatistics(768),
//                              .target = {.dtype = "int8", .granularity = {.axis = 1}}});
//
// Errors and threads are as for Converter.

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

// As `ObserveHeader` in proto/quantwire/v1/quantizer.proto.
struct Observation {
  Input input{};
  Granularity granularity{};
  bool range_only = false;
};

// As `Statistics`.
struct Statistics {
  std::vector<float> min{};
  std::vector<float> max{};
  std::vector<int64_t> bins{};
  std::vector<int64_t> bin_counts{};

  bool empty() const { return min.empty() && bins.empty(); }
};

// As `ObserveReport`.
struct ObserveReport {
  std::vector<int64_t> parameter_shape;
  int64_t count = 0;
  int64_t nan_count = 0;
  int64_t infinite_count = 0;
};

class Observer {
 public:
  static absl::StatusOr<Observer> Create(const Engine& engine, Observation observation,
                                         const Limits& limits = {});

  Observer(Observer&& other) noexcept;
  Observer& operator=(Observer&& other) noexcept;
  ~Observer();

  // Takes the next values of the arrays named in `Input::streamed`.
  absl::Status PushParameters(const Parameters& source);

  // Reads from the front of `input`, and returns how many bytes: some, unless it is empty.
  absl::StatusOr<size_t> Step(Bytes input);

  // Hands over the ranges of up to `most` more finished groups, and up to `most` bins, as in
  // `ObserveResponse`. Call it after each step until the result is empty: they are held until
  // taken.
  Statistics TakeStatistics(int64_t most);

  // As for Converter.
  int64_t input_left() const;
  int64_t MemoryBound(int64_t piece_size) const;
  absl::StatusOr<ObserveReport> Finish() const;

 private:
  class Impl;
  explicit Observer(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

// As `CalibrateRequest`.
struct Calibration {
  Statistics statistics{};
  Encoding target{};
  std::string method{};
  bool allow_empty = false;
  std::optional<double> percentile{};
  Encoding source{};
};

absl::StatusOr<Encoding> Calibrate(const Calibration& calibration);

}  // namespace quantwire::kernels
