// `quantwire health`.

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/files/json.h"
#include "common/status_macros.h"

namespace quantwire::cli {

absl::Status RunHealth(const Flags& flags) {
  ServiceFlags probe = flags.service;
  if (probe.server.empty()) probe.server = "127.0.0.1:50051";
  probe.timeout = probe.timeout.value_or(2);
  // Whoever probes has retries of their own.
  probe.client.retries = 0;
  ASSIGN_OR_RETURN(const Service service, Service::Start(probe, flags.stop));
  RETURN_IF_ERROR(service.client.Health(service.Bounded(CallOptions{})));
  PrintLine(stdout, flags.json ? files::Dump({{"server", probe.server}, {"serving", true}})
                               : probe.server + ": serving");
  return absl::OkStatus();
}

}  // namespace quantwire::cli
