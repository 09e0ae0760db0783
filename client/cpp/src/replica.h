// One of a client's addresses: its channel, and what the client holds of the server behind it.

#pragma once

#include <grpcpp/channel.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/cpp/src/call.h"
#include "client/cpp/src/memory.h"
#include "quantwire/client.h"

namespace quantwire::internal {

class Replica {
 public:
  Replica(const std::string& address, std::shared_ptr<grpc::Channel> channel);

  const std::string& address() const { return address_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // Asks the server the first time, and after ForgetCapabilities.
  absl::StatusOr<std::shared_ptr<const Capabilities>> GetCapabilities(const Call& call);
  void ForgetCapabilities();

  // FAILED_PRECONDITION where the shared lane is not offered.
  absl::Status CheckSharedLane(const Capabilities& capabilities) const;

  // A region for the caller to keep, which FindRegion then knows.
  absl::StatusOr<std::shared_ptr<Region>> CreateRegion(int64_t size, const Call& call);
  // The region that holds all of `bytes`, or null.
  std::shared_ptr<Region> FindRegion(Bytes bytes);

  // A region for one call's sole use, to give back only if the server is known to be done with it.
  absl::StatusOr<std::shared_ptr<Region>> TakeRing(int64_t size, const Call& call);
  void ReturnRing(std::shared_ptr<Region> ring);

 private:
  const std::string address_;
  const std::shared_ptr<grpc::Channel> channel_;
  // Empty unless the address is a Unix socket.
  std::string side_socket_;

  std::mutex mutex_;
  std::shared_ptr<const Capabilities> capabilities_;
  std::vector<std::weak_ptr<Region>> regions_;
  std::vector<std::shared_ptr<Region>> idle_rings_;
};

}  // namespace quantwire::internal
