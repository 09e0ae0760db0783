// Serves /livez, /readyz and /metrics.

#pragma once

#include <event2/http.h>

#include "absl/status/statusor.h"
#include "server/core/state.h"
#include "server/net/address.h"
#include "server/net/event_loop.h"

namespace quantwire::server {

using HttpServer = Owned<evhttp, evhttp_free>;

// A port of 0 in `address` is replaced by the one chosen.
absl::StatusOr<HttpServer> ServeHttp(EventLoop& loop, State& state, Address& address);

}  // namespace quantwire::server
