// How long a server may be silent. A busy one still answers pings and probes, so these put no limit
// on how long its work takes.

#pragma once

#include "absl/time/time.h"

namespace quantwire::internal {

// Before it is asked whether it is there. Servers drop a client that asks twice in 5 seconds.
inline constexpr absl::Duration kPingInterval = absl::Seconds(10);
// For the answer to that, to a new connection or to a ticket. While no call waits on a socket, gRPC
// reads it only every 5 seconds.
inline constexpr absl::Duration kAnswerTimeout = absl::Seconds(7);

}  // namespace quantwire::internal
