#include "client/cli/service.h"

#include "client/cli/suggest.h"
#include "common/status_macros.h"

namespace quantwire::cli {

absl::StatusOr<Service> Service::Start(const ServiceFlags& flags, const std::stop_token& stop) {
  std::optional<server::PrivateServer> local;
  if (flags.server.empty()) {
    ASSIGN_OR_RETURN(local, server::PrivateServer::Start(flags.local));
  }
  ASSIGN_OR_RETURN(Client client,
                   Client::Connect(local ? local->address() : flags.server, flags.client));
  return Service{std::move(local), std::move(client),
                 flags.timeout ? absl::Seconds(*flags.timeout) : absl::InfiniteDuration(), stop};
}

absl::Status Service::CheckNames(const Encoding& encoding) const {
  if (encoding.dtype.empty() && encoding.profile.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Capabilities capabilities, client.GetCapabilities(Bounded(CallOptions{})));
  const auto check = [](const char* kind, const std::string& name, const auto& offered) {
    std::vector<std::string> known;
    known.reserve(offered.size());
    for (const auto& each : offered) known.push_back(each.name);
    return name.empty() ? absl::OkStatus() : CheckName(kind, name, known);
  };
  RETURN_IF_ERROR(check("type", encoding.dtype, capabilities.types));
  // It names two profiles, which the service's own refusal tells apart.
  if (encoding.profile == "tflite") return absl::OkStatus();
  return check("profile", encoding.profile, capabilities.profiles);
}

}  // namespace quantwire::cli
