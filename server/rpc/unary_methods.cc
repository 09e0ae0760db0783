// GetCapabilities and CreateRegion.

#include <algorithm>
#include <memory>
#include <string>

#include "quantwire/kernels/catalog.h"
#include "quantwire/v1/quantizer.pb.h"
#include "server/rpc/methods.h"
#include "server/rpc/simple_session.h"

namespace quantwire::server {
namespace {

void Describe(const State& state, v1::GetCapabilitiesResponse& response) {
  response.set_version(QUANTWIRE_VERSION);
  response.set_isa(std::string(state.engine.isa()));
  response.set_threads(state.engine.threads());
  for (const kernels::TypeInfo& type : kernels::ListTypes()) {
    v1::TypeInfo& info = *response.add_types();
    info.set_name(type.name);
    info.set_unit_elements(type.unit_elements);
    info.set_unit_bytes(type.unit_bytes);
    info.set_padded_rows(type.padded_rows);
  }
  for (const kernels::ProfileInfo& profile : kernels::ListProfiles()) {
    v1::ProfileInfo& info = *response.add_profiles();
    info.set_name(profile.name);
    info.set_covers(profile.covers);
  }
  const Config& config = state.config;
  v1::Limits& limits = *response.mutable_limits();
  limits.set_max_message_size(config.max_message_size);
  limits.set_max_parameters(config.tensor_limits.max_parameters);
  limits.set_max_group_span(config.tensor_limits.max_group_span);
  limits.set_max_region_size(std::min(config.max_region_size, config.max_shared_memory));
}

}  // namespace

std::unique_ptr<Session> OpenGetCapabilities(State& state) {
  return AnswerWith<v1::GetCapabilitiesRequest, v1::GetCapabilitiesResponse>(
      [&state](const auto& /*request*/, auto& response) {
        Describe(state, response);
        return absl::OkStatus();
      });
}

std::unique_ptr<Session> OpenCreateRegion(State& state) {
  return AnswerWith<v1::CreateRegionRequest, v1::CreateRegionResponse>(
      [&state](const auto& request, auto& response) -> absl::Status {
        if (state.config.max_region_size == 0) {
          return absl::FailedPreconditionError("shared memory is off: max_region_size is 0");
        }
        ASSIGN_OR_RETURN(*response.mutable_ticket(), state.regions.Reserve(request.size()));
        return absl::OkStatus();
      });
}

}  // namespace quantwire::server
