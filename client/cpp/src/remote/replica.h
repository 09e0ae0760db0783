// One of a client's addresses: its channel, and what the client holds of the server behind it.

#pragma once

#include <grpcpp/channel.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/cpp/src/call.h"
#include "client/cpp/src/remote/region.h"
#include "quantwire/client.h"

namespace quantwire::internal {

inline bool IsConnecting(grpc_connectivity_state state) {
  return state == GRPC_CHANNEL_IDLE || state == GRPC_CHANNEL_CONNECTING;
}

class Replica {
 public:
  using Dial = std::function<std::shared_ptr<grpc::Channel>()>;

  Replica(const std::string& address, Dial dial);

  const std::string& address() const { return address_; }
  bool on_unix_socket() const { return address_.starts_with("unix"); }
  // As against an IP address or a socket's path.
  bool has_name() const;
  std::shared_ptr<grpc::Channel> channel();

  // The state of its channel, which this sets connecting. A first connection gets a moment's grace.
  grpc_connectivity_state State();

  // Notes that the server has answered something.
  void Heard() { heard_ = absl::GetCurrentTimeNanos(); }
  // After a wait in vain. If the server has been silent towards every call, later ones get a new
  // channel, which is ready only once the server answers again.
  void Suspect();
  void Redial();

  // Notes the server that a call went to. A host name may stand for several.
  void Met(std::string peer);
  // Those met lately, and at least 1.
  int ServerCount();
  // This client's running calls, and those for each server.
  std::atomic<int> calls = 0;
  double Load() { return static_cast<double>(calls) / ServerCount(); }

  // Whether it has lately refused a call as too new.
  bool old();
  void MarkOld();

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
  const Dial dial_;
  // Empty unless the address is a Unix socket.
  std::string side_socket_;

  std::atomic<int64_t> heard_ = 0;
  std::once_flag first_connection_;

  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;
  std::map<std::string, absl::Time> peers_;
  absl::Time marked_old_ = absl::InfinitePast();
  std::shared_ptr<const Capabilities> capabilities_;
  std::vector<std::weak_ptr<Region>> regions_;
  std::vector<std::shared_ptr<Region>> idle_rings_;
};

}  // namespace quantwire::internal
