// Keeps gRPC's library initialized for the rest of the process.

#pragma once

#include <grpc/grpc.h>

namespace quantwire {

// Otherwise the last channel or server to be destroyed shuts the library down, which waits up to
// 10 seconds for a polling thread if a write has lately filled a socket.
inline void KeepGrpcInitialized() { [[maybe_unused]] static const bool once = (grpc_init(), true); }

}  // namespace quantwire
