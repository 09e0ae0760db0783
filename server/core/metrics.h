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
#include "quantwire/kernels/converter.h"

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
  void Finished(const kernels::Report& report) const;

 private:
  friend class Metrics;
  std::array<prometheus::Counter*, 2> bytes_in_{};
  std::array<prometheus::Counter*, 2> bytes_out_{};
  prometheus::Counter* tensors_ = nullptr;
  prometheus::Counter* elements_ = nullptr;
  prometheus::Counter* nans_ = nullptr;
  prometheus::Counter* overflows_ = nullptr;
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

  // Only for names that the kernels have accepted, in any of their spellings.
  const TensorMetrics& ForTensor(const std::string& operation, const std::string& dtype,
                                 const std::string& profile);

  // `reason` is the name of a limit, "out_of_memory", "unauthenticated" or "shutting_down".
  void Refused(const std::string& reason);

  // Adds a gauge whose value is read at each scrape. Call it before the server starts.
  void AddGauge(const std::string& name, const std::string& help, std::function<int64_t()> read,
                const Labels& labels = {});
  // The same for a value that only grows.
  void AddCounter(const char* name, const char* help, std::function<double()> read);

  // All metrics, in Prometheus's text format.
  std::string Render() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace quantwire::server
