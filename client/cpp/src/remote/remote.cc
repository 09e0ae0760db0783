#include "client/cpp/src/remote/remote.h"

#include "client/cpp/src/remote/rpc.h"
#include "common/status_macros.h"

namespace quantwire {
namespace internal {

absl::StatusOr<Capabilities> Remote::GetCapabilities(Call& call) {
  std::shared_ptr<const Capabilities> capabilities;
  RETURN_IF_ERROR(connection_->Retry(call, [&](Replica& replica) -> absl::Status {
    replica.ForgetCapabilities();
    ASSIGN_OR_RETURN(capabilities, replica.GetCapabilities(call));
    return absl::OkStatus();
  }));
  return *capabilities;
}

absl::StatusOr<Buffer> Remote::Empty(int64_t size, Call& call) {
  const Lane lane = connection_->lane();
  if (lane == Lane::kStream || size == 0) return Allocate(size);
  std::shared_ptr<Region> region;
  RETURN_IF_ERROR(connection_->Retry(call, [&](Replica& replica) -> absl::Status {
    ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
    const absl::Status status = [&]() -> absl::Status {
      RETURN_IF_ERROR(replica.CheckSharedLane(*capabilities));
      ASSIGN_OR_RETURN(region, replica.CreateRegion(size, call));
      return absl::OkStatus();
    }();
    return lane == Lane::kShared ? status : call.Check();
  }));
  if (!region) return Allocate(size);
  return Buffer{.data = region->bytes(), .owner = region, .shared = true};
}

absl::Status Remote::Health(Call& call) {
  return connection_->Retry(call, [&](Replica& replica) { return Rpc(replica, call).Health(); });
}

}  // namespace internal

// Defined here, so that a program that does not call it links no gRPC.
absl::StatusOr<Client> Client::Connect(const std::string& address, const ClientOptions& options) {
  ASSIGN_OR_RETURN(auto connection, internal::Connection::Create(address, options));
  return Client(std::make_shared<internal::Remote>(std::move(connection)));
}

}  // namespace quantwire
