#include "server/core/metrics.h"

#include <dirent.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <mutex>
#include <utility>
#include <vector>

#include "kernels/plan/names.h"
#include "server/core/owned.h"

namespace quantwire::server {
namespace {

using Counters = prometheus::Family<prometheus::Counter>;

// In the order of their numbers, spelled as the usual gRPC dashboards expect.
constexpr const char* kCodeNames[] = {
    "OK",       "Canceled",       "Unknown",          "InvalidArgument",   "DeadlineExceeded",
    "NotFound", "AlreadyExists",  "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
    "Aborted",  "OutOfRange",     "Unimplemented",    "Internal",          "Unavailable",
    "DataLoss", "Unauthenticated"};

// Each starts at 0, so that a rate sees its first refusal.
constexpr const char* kRefusalReasons[] = {
    "max_message_size", "max_reply_size", "max_parameters",  "max_group_span",    "max_streams",
    "max_memory",       "idle_timeout",   "max_region_size", "max_shared_memory", "max_regions",
    "unauthenticated",  "shutting_down",  "out_of_memory"};

Metrics::Labels With(Metrics::Labels labels, const Metrics::Labels& more) {
  labels.insert(more.begin(), more.end());
  return labels;
}

// Not with std::filesystem, whose iterator ends the process when it cannot allocate.
int64_t CountEntries(const char* path) {
  const Owned<DIR, closedir> folder(opendir(path));
  int64_t count = 0;
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (entry->d_name[0] != '.') ++count;
  }
  return count;
}

int64_t ResidentBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

void Add(prometheus::Counter* counter, int64_t amount) {
  if (amount > 0) counter->Increment(static_cast<double>(amount));
}

}  // namespace

struct Metrics::Impl {
  Counters& Count(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Counters& started = Count("grpc_server_started_total", "Calls started.");
  Counters& handled = Count("grpc_server_handled_total", "Calls ended, by status code.");
  Counters& received = Count("grpc_server_msg_received_total", "Request messages received.");
  Counters& sent = Count("grpc_server_msg_sent_total", "Reply messages sent.");
  prometheus::Family<prometheus::Histogram>& seconds =
      prometheus::BuildHistogram()
          .Name("grpc_server_handling_seconds")
          .Help("Time from a call's start to its end.")
          .Register(registry);
  Counters& tensors = Count("quantwire_tensors_total", "Tensors that ended with a report.");
  Counters& elements = Count("quantwire_elements_total", "Elements in those tensors.");
  Counters& nans = Count("quantwire_nan_total", "Elements that were NaN.");
  Counters& overflows = Count("quantwire_overflow_total", "Finite elements that became infinite.");
  Counters& clipped = Count("quantwire_clipped_total", "Elements outside the target's range.");
  Counters& bytes = Count("quantwire_bytes_total", "Tensor bytes read and written.");
  Counters& refusals = Count("quantwire_refusals_total", "Calls refused, by reason.");

  std::mutex mutex;
  std::map<std::array<std::string, 3>, TensorMetrics> by_tensor;
  std::vector<std::pair<prometheus::Gauge*, std::function<int64_t()>>> gauges;
  std::vector<std::pair<prometheus::Counter*, std::function<double()>>> counters;
};

void MethodMetrics::Started() const { started_->Increment(); }
void MethodMetrics::Received() const { received_->Increment(); }
void MethodMetrics::Sent() const { sent_->Increment(); }

void MethodMetrics::Handled(absl::StatusCode code, double seconds) const {
  handled_.at(static_cast<size_t>(code))->Increment();
  seconds_->Observe(seconds);
}

void TensorMetrics::BytesIn(Lane lane, int64_t bytes) const {
  Add(bytes_in_[static_cast<size_t>(lane)], bytes);
}

void TensorMetrics::BytesOut(Lane lane, int64_t bytes) const {
  Add(bytes_out_[static_cast<size_t>(lane)], bytes);
}

void TensorMetrics::Finished(const kernels::Report& report) const {
  Add(tensors_, 1);
  Add(elements_, report.count);
  Add(nans_, report.nan_count);
  Add(overflows_, report.overflow_count);
  Add(clipped_low_, report.clipped_low);
  Add(clipped_high_, report.clipped_high);
}

Metrics::Metrics() : impl_(std::make_unique<Impl>()) {
  for (const char* reason : kRefusalReasons) impl_->refusals.Add({{"reason", reason}});
  AddCounter("process_cpu_seconds_total", "CPU time used.",
             [] { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; });
  AddGauge("process_resident_memory_bytes", "Resident memory, shared regions included.",
           ResidentBytes);
  AddGauge("process_open_fds", "Open file descriptors.",
           [] { return CountEntries("/proc/self/fd"); });
  AddGauge("process_threads", "Threads.", [] { return CountEntries("/proc/self/task"); });
  AddGauge("process_start_time_seconds", "When the server started, in Unix time.",
           [start = std::time(nullptr)] { return start; });
}

Metrics::~Metrics() = default;

MethodMetrics Metrics::ForMethod(const std::string& type, const std::string& service,
                                 const std::string& method) {
  const Labels labels = {{"grpc_type", type}, {"grpc_service", service}, {"grpc_method", method}};
  MethodMetrics metrics;
  metrics.started_ = &impl_->started.Add(labels);
  metrics.received_ = &impl_->received.Add(labels);
  metrics.sent_ = &impl_->sent.Add(labels);
  for (size_t code = 0; code < metrics.handled_.size(); ++code) {
    metrics.handled_[code] = &impl_->handled.Add(With(labels, {{"grpc_code", kCodeNames[code]}}));
  }
  metrics.seconds_ = &impl_->seconds.Add(
      labels,
      std::vector{1e-4, 2.5e-4, 1e-3, 2.5e-3, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0});
  return metrics;
}

const TensorMetrics& Metrics::ForTensor(const std::string& operation, const std::string& dtype,
                                        const std::string& profile) {
  const std::array key = {operation, kernels::CanonicalType(dtype),
                          kernels::CanonicalProfile(profile)};
  const std::lock_guard lock(impl_->mutex);
  if (const auto known = impl_->by_tensor.find(key); known != impl_->by_tensor.end()) {
    return known->second;
  }

  TensorMetrics metrics;
  const Labels labels = {{"operation", key[0]}, {"dtype", key[1]}, {"profile", key[2]}};
  const auto by_lane = [&](const char* direction) {
    return std::array{
        &impl_->bytes.Add(With(labels, {{"direction", direction}, {"lane", "stream"}})),
        &impl_->bytes.Add(With(labels, {{"direction", direction}, {"lane", "shared"}}))};
  };
  metrics.bytes_in_ = by_lane("in");
  metrics.bytes_out_ = by_lane("out");
  metrics.tensors_ = &impl_->tensors.Add(labels);
  metrics.elements_ = &impl_->elements.Add(labels);
  metrics.nans_ = &impl_->nans.Add(labels);
  metrics.overflows_ = &impl_->overflows.Add(labels);
  metrics.clipped_low_ = &impl_->clipped.Add(With(labels, {{"side", "low"}}));
  metrics.clipped_high_ = &impl_->clipped.Add(With(labels, {{"side", "high"}}));
  return impl_->by_tensor[key] = metrics;
}

void Metrics::Refused(const std::string& reason) {
  impl_->refusals.Add({{"reason", reason}}).Increment();
}

void Metrics::AddGauge(const std::string& name, const std::string& help,
                       std::function<int64_t()> read, const Labels& labels) {
  auto& family = prometheus::BuildGauge().Name(name).Help(help).Register(impl_->registry);
  impl_->gauges.emplace_back(&family.Add(labels), std::move(read));
}

void Metrics::AddCounter(const char* name, const char* help, std::function<double()> read) {
  impl_->counters.emplace_back(&impl_->Count(name, help).Add({}), std::move(read));
}

std::string Metrics::Render() const {
  for (const auto& [gauge, read] : impl_->gauges) gauge->Set(static_cast<double>(read()));
  for (const auto& [counter, read] : impl_->counters) counter->Increment(read() - counter->Value());
  return prometheus::TextSerializer().Serialize(impl_->registry.Collect());
}

}  // namespace quantwire::server
