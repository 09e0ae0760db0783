#include "client/cli/service.h"

#include "client/cli/suggest.h"
#include "common/status_macros.h"
#include "quantwire/kernels/catalog.h"

namespace quantwire::cli {
namespace {

absl::Status CheckNamesAmong(const Encoding& encoding, const auto& types, const auto& profiles) {
  const auto check = [](const char* kind, const std::string& name, const auto& offered) {
    std::vector<std::string> known;
    known.reserve(offered.size());
    for (const auto& each : offered) known.push_back(each.name);
    return name.empty() ? absl::OkStatus() : CheckName(kind, name, known);
  };
  RETURN_IF_ERROR(check("type", encoding.dtype, types));
  // It names two profiles, which the service's own refusal tells apart.
  if (encoding.profile == "tflite") return absl::OkStatus();
  return check("profile", encoding.profile, profiles);
}

}  // namespace

absl::StatusOr<Service> Service::Start(const ServiceFlags& flags, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(Client client, flags.server.empty()
                                      ? Client::Embedded(flags.embedded)
                                      : Client::Connect(flags.server, flags.client));
  return Service{std::move(client),
                 flags.timeout ? absl::Seconds(*flags.timeout) : absl::InfiniteDuration(), stop};
}

absl::Status Service::CheckNames(const Encoding& encoding) const {
  // The replica that answers may be older than the others, or newer than this program.
  if (CheckNamesAmong(encoding, kernels::ListTypes(), kernels::ListProfiles()).ok()) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Capabilities offered, client.GetCapabilities(Bounded(CallOptions{})));
  return CheckNamesAmong(encoding, offered.types, offered.profiles);
}

}  // namespace quantwire::cli
