// The client that a command works through, with a server of its own unless one was named.

#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "quantwire/client.h"
#include "quantwire/server/private_server.h"

namespace quantwire::cli {

struct ServiceFlags {
  // Empty for a server inside this process.
  std::string server;
  ClientOptions client;
  server::PrivateServer::Options local;
  // In seconds, for each call.
  std::optional<double> timeout;
};

struct Service {
  static absl::StatusOr<Service> Start(const ServiceFlags& flags);

  std::optional<server::PrivateServer> local;
  Client client;
  absl::Duration timeout;
};

}  // namespace quantwire::cli
