// The socket on which clients redeem tickets for shared memory. `CreateRegionResponse` in the proto
// describes the exchange.

#pragma once

#include <event2/listener.h>

#include <list>
#include <memory>

#include "absl/status/statusor.h"
#include "server/core/state.h"
#include "server/net/address.h"
#include "server/net/event_loop.h"

namespace quantwire::server {

class SideSocket {
 public:
  // Listens beside the Unix socket `service`.
  static absl::StatusOr<std::unique_ptr<SideSocket>> Open(EventLoop& loop, State& state,
                                                          const Address& service);

  // Frees the regions, so every call must have ended.
  ~SideSocket();

  // Gives up the path, so that a new server can take it. Existing connections stay.
  void StopListening();

 private:
  class Connection;

  SideSocket(EventLoop& loop, State& state, Address address);
  void Accept(OwnedFd socket);

  EventLoop& loop_;
  State& state_;
  const Address address_;
  bool has_path_ = true;
  Owned<evconnlistener, evconnlistener_free> listener_;
  std::list<Connection> connections_;
};

}  // namespace quantwire::server
