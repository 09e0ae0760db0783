// What the steps of one client call share: its deadline, and how its failures are told apart.

#pragma once

#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/time/clock.h"

namespace quantwire::internal {

struct Call {
  template <class Options>
  explicit Call(const Options& options)
      : deadline(absl::Now() + options.timeout), stop(options.stop) {}

  bool interruptible() const { return deadline != absl::InfiniteFuture() || stop.stop_possible(); }

  absl::Status Check() const {
    if (stop.stop_requested()) return absl::CancelledError("the call was cancelled");
    if (absl::Now() >= deadline) return absl::DeadlineExceededError("the call's timeout passed");
    return absl::OkStatus();
  }

  absl::Time deadline;
  std::stop_token stop;
  // The value of the "authorization" metadata, if any.
  std::string authorization;
  // Set once a source that cannot be read again has been read from.
  bool spent = false;
  // Set to prefer servers that have not lately refused a call as too new for them.
  bool may_be_too_new = false;
};

// How long a wait goes on before it looks at Call::Check again.
inline constexpr absl::Duration kCheckInterval = absl::Milliseconds(20);

// A status from a backend carries this payload, which tells it from one of the caller's sources and
// sinks. Its value is the name of the limit that refused the call, if any.
inline constexpr char kBackendPayload[] = "type.quantwire.dev/limit";

inline absl::Status FromBackend(absl::Status status, const std::string& limit = "") {
  status.SetPayload(kBackendPayload, absl::Cord(limit));
  return status;
}

inline bool RefusedBy(const absl::Status& status, const char* limit) {
  const auto name = status.GetPayload(kBackendPayload);
  return name.has_value() && *name == limit;
}

}  // namespace quantwire::internal
