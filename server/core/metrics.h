// The server's Prometheus metrics. Every label comes from a closed set, so no client can make the
// number of series grow without bound.

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/status.h"

namespace prometheus {
class Counter;
class Histogram;
}  // namespace prometheus

namespace quantwire::server {

enum class Lane { kStream, kShared };

// The series of one RPC method.
class MethodMetrics {
 public:
  void Started() const;
  void Received() const;
  void Sent() const;
  void Handled(absl::StatusCode code, double seconds) const;

 private:
  friend class Metrics;
  prometheus::Counter* started_ = nullptr;
  prometheus::Counter* received_ = nullptr;
  prometheus::Counter* sent_ = nullptr;
  std::array<prometheus::Counter*, 17> handled_{};
  prometheus::Histogram* seconds_ = nullptr;
};

// The series of one operation, type and profile.
class TensorMetrics {
 public:
  void BytesIn(Lane lane, int64_t bytes) const;
  void BytesOut(Lane lane, int64_t bytes) const;
  void Finished(int64_t elements, int64_t nans, int64_t clipped_low, int64_t clipped_high) const;

 private:
  friend class Metrics;
  std::array<prometheus::Counter*, 2> bytes_in_{};
  std::array<prometheus::Counter*, 2> bytes_out_{};
  prometheus::Counter* tensors_ = nullptr;
  prometheus::Counter* elements_ = nullptr;
  prometheus::Counter* nans_ = nullptr;
  prometheus::Counter* clipped_low_ = nullptr;
  prometheus::Counter* clipped_high_ = nullptr;
};

class Metrics {
 public:
  using Labels = std::map<std::string, std::string>;

  Metrics();
  ~Metrics();

  MethodMetrics ForMethod(const std::string& type, const std::string& service,
                          const std::string& method);

  // Only for names that the kernels have accepted.
  const TensorMetrics& ForTensor(const std::string& operation, const std::string& dtype,
                                 const std::string& profile);

  // `reason` is the name of a limit, "unauthenticated" or "shutting_down".
  void Refused(const std::string& reason);

  // Adds a gauge whose value is read at each scrape. Call it before the server starts.
  void AddGauge(const std::string& name, const std::string& help, std::function<int64_t()> read,
                const Labels& labels = {});

  // All metrics, in Prometheus's text format.
  std::string Render() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace quantwire::server
