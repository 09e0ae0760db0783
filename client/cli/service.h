// The client that a command works through, which is the embedded one unless a server was named.

#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "quantwire/client.h"

namespace quantwire::cli {

struct ServiceFlags {
  // Empty to convert in this process.
  std::string server;
  ClientOptions client;
  EmbeddedOptions embedded;
  // In seconds, for each call.
  std::optional<double> timeout;
};

struct Service {
  static absl::StatusOr<Service> Start(const ServiceFlags& flags, const std::stop_token& stop);

  // A call's `options`, with the timeout and Ctrl-C.
  template <class Options>
  Options Bounded(Options options) const {
    options.timeout = timeout;
    options.stop = stop;
    return options;
  }

  // That the type and the profile exist, where they are set; else with a suggestion.
  absl::Status CheckNames(const Encoding& encoding) const;

  Client client;
  absl::Duration timeout;
  std::stop_token stop;
};

}  // namespace quantwire::cli
