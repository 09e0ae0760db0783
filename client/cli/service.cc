#include "client/cli/service.h"

#include "client/status_macros.h"

namespace quantwire::cli {

absl::StatusOr<Service> Service::Start(const ServiceFlags& flags) {
  std::optional<server::PrivateServer> local;
  if (flags.server.empty()) {
    ASSIGN_OR_RETURN(local, server::PrivateServer::Start(flags.local));
  }
  ASSIGN_OR_RETURN(Client client,
                   Client::Connect(local ? local->address() : flags.server, flags.client));
  return Service{std::move(local), std::move(client),
                 flags.timeout ? absl::Seconds(*flags.timeout) : absl::InfiniteDuration()};
}

}  // namespace quantwire::cli
