#include "client/cpp/src/replica.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cpp/src/messages.h"
#include "client/cpp/src/rpc.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

// Idle rings count against the server's cap on shared memory.
constexpr size_t kMaxIdleRings = 8;

}  // namespace

Replica::Replica(const std::string& address, std::shared_ptr<grpc::Channel> channel)
    : address_(address), channel_(std::move(channel)) {
  absl::string_view path = address;
  if (absl::ConsumePrefix(&path, "unix://") || absl::ConsumePrefix(&path, "unix:")) {
    side_socket_ = absl::StrCat(path, ".shm");
  }
}

absl::StatusOr<std::shared_ptr<const Capabilities>> Replica::GetCapabilities(const Call& call) {
  {
    const std::lock_guard lock(mutex_);
    if (capabilities_) return capabilities_;
  }
  v1::GetCapabilitiesResponse reply;
  RETURN_IF_ERROR(
      Rpc(channel_, call)
          .Unary("/quantwire.v1.Quantizer/GetCapabilities", v1::GetCapabilitiesRequest(), reply));
  const std::lock_guard lock(mutex_);
  return capabilities_ = std::make_shared<const Capabilities>(FromProto(reply));
}

void Replica::ForgetCapabilities() {
  const std::lock_guard lock(mutex_);
  capabilities_.reset();
}

absl::Status Replica::CheckSharedLane(const Capabilities& capabilities) const {
  if (side_socket_.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the shared lane needs an address like unix:PATH, not ", address_));
  }
  if (capabilities.limits.max_region_size <= 0) {
    return absl::FailedPreconditionError(absl::StrCat("the shared lane is off at ", address_));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Region>> Replica::CreateRegion(int64_t size, const Call& call) {
  v1::CreateRegionRequest request;
  request.set_size(size);
  v1::CreateRegionResponse reply;
  RETURN_IF_ERROR(
      Rpc(channel_, call).Unary("/quantwire.v1.Quantizer/CreateRegion", request, reply));
  ASSIGN_OR_RETURN(auto region, Region::Redeem(side_socket_, reply.ticket(), size, call));
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [](const std::weak_ptr<Region>& known) { return known.expired(); });
  regions_.push_back(region);
  return region;
}

std::shared_ptr<Region> Replica::FindRegion(Bytes bytes) {
  if (bytes.empty()) return nullptr;
  const std::lock_guard lock(mutex_);
  for (const std::weak_ptr<Region>& known : regions_) {
    if (auto region = known.lock(); region && region->Contains(bytes)) return region;
  }
  return nullptr;
}

absl::StatusOr<std::shared_ptr<Region>> Replica::TakeRing(int64_t size, const Call& call) {
  {
    const std::lock_guard lock(mutex_);
    while (!idle_rings_.empty()) {
      std::shared_ptr<Region> ring = std::move(idle_rings_.back());
      idle_rings_.pop_back();
      if (std::ssize(ring->bytes()) == size && !ring->Token().empty()) return ring;
    }
  }
  return CreateRegion(size, call);
}

void Replica::ReturnRing(std::shared_ptr<Region> ring) {
  const std::lock_guard lock(mutex_);
  if (idle_rings_.size() < kMaxIdleRings) idle_rings_.push_back(std::move(ring));
}

}  // namespace quantwire::internal
