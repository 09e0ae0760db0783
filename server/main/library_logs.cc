#include "server/main/library_logs.h"

#include <event2/event.h>

#include <string>

#include "server/core/log.h"

// Current gRPC and Protobuf log through Abseil; those of Debian 12 each have their own hook.
#include <grpcpp/version_info.h>
#if GRPC_CPP_VERSION_MAJOR > 1 || GRPC_CPP_VERSION_MINOR >= 65
#define QUANTWIRE_ABSL_LOG
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#else
#include <grpc/support/log.h>
#endif
#if __has_include(<google/protobuf/stubs/logging.h>)
#define QUANTWIRE_PROTOBUF_LOG
#include <google/protobuf/stubs/logging.h>
#endif

namespace quantwire::server {
namespace {

void Forward(bool serious, const std::string& message) {
  Log(serious ? Level::kWarning : Level::kDebug, "library", {{"message", message}});
}

#ifdef QUANTWIRE_ABSL_LOG
class Sink : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    Forward(entry.log_severity() > absl::LogSeverity::kInfo, std::string(entry.text_message()));
  }
};
#endif

}  // namespace

void CaptureLibraryLogs() {
  event_set_log_callback(
      [](int severity, const char* message) { Forward(severity >= EVENT_LOG_WARN, message); });
#ifdef QUANTWIRE_ABSL_LOG
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);
#else
  gpr_set_log_function([](gpr_log_func_args* entry) {
    Forward(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
#endif
#ifdef QUANTWIRE_PROTOBUF_LOG
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel level, const char*, int, const std::string& message) {
        Forward(level > google::protobuf::LOGLEVEL_INFO, message);
      });
#endif
}

}  // namespace quantwire::server
