#include "client/cpp/src/remote/replica.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cpp/src/remote/messages.h"
#include "client/cpp/src/remote/rpc.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

// Idle rings count against the server's cap on shared memory.
constexpr size_t kMaxIdleRings = 8;
constexpr absl::Duration kConnectGrace = absl::Milliseconds(250);
constexpr absl::Duration kSuspectSilence = absl::Seconds(1);
// How long it is trusted that a server is there, or that it is old.
constexpr absl::Duration kMemory = absl::Seconds(30);

}  // namespace

Replica::Replica(const std::string& address, Dial dial)
    : address_(address), dial_(std::move(dial)), channel_(dial_()) {
  absl::string_view path = address;
  if (absl::ConsumePrefix(&path, "unix://") || absl::ConsumePrefix(&path, "unix:")) {
    side_socket_ = absl::StrCat(path, ".shm");
  }
}

bool Replica::has_name() const {
  in_addr number{};
  return !on_unix_socket() && !address_.starts_with('[') &&
         inet_pton(AF_INET, address_.substr(0, address_.find(':')).c_str(), &number) != 1;
}

std::shared_ptr<grpc::Channel> Replica::channel() {
  const std::lock_guard lock(mutex_);
  return channel_;
}

grpc_connectivity_state Replica::State() {
  const std::shared_ptr<grpc::Channel> current = channel();
  std::call_once(first_connection_, [&] {
    const auto end = absl::ToChronoTime(absl::Now() + kConnectGrace);
    auto state = current->GetState(true);
    while (IsConnecting(state) && current->WaitForStateChange(state, end)) {
      state = current->GetState(true);
    }
  });
  return current->GetState(true);
}

void Replica::Suspect() {
  if (absl::Now() - absl::FromUnixNanos(heard_) < kSuspectSilence) return;
  const std::lock_guard lock(mutex_);
  if (channel_->GetState(false) == GRPC_CHANNEL_READY) channel_ = dial_();
}

void Replica::Redial() {
  const std::lock_guard lock(mutex_);
  channel_ = dial_();
}

void Replica::Met(std::string peer) {
  const absl::Time now = absl::Now();
  const std::lock_guard lock(mutex_);
  peers_[std::move(peer)] = now;
  std::erase_if(peers_, [&](const auto& met) { return now - met.second > kMemory; });
}

int Replica::ServerCount() {
  const std::lock_guard lock(mutex_);
  return std::max(1, static_cast<int>(peers_.size()));
}

bool Replica::old() {
  const std::lock_guard lock(mutex_);
  return absl::Now() - marked_old_ < kMemory;
}

void Replica::MarkOld() {
  const std::lock_guard lock(mutex_);
  marked_old_ = absl::Now();
}

absl::StatusOr<std::shared_ptr<const Capabilities>> Replica::GetCapabilities(const Call& call) {
  {
    const std::lock_guard lock(mutex_);
    if (capabilities_) return capabilities_;
  }
  v1::GetCapabilitiesResponse reply;
  RETURN_IF_ERROR(
      Rpc(*this, call)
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
  RETURN_IF_ERROR(Rpc(*this, call).Unary("/quantwire.v1.Quantizer/CreateRegion", request, reply));
  auto region = Region::Redeem(side_socket_, reply.ticket(), size, call);
  if (!region.ok()) {
    Suspect();
    return region;
  }
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [](const std::weak_ptr<Region>& known) { return known.expired(); });
  regions_.push_back(*region);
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
