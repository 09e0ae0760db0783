// How gRPC serves clients on the same machine.

#pragma once

#include <grpcpp/server_builder.h>

namespace quantwire::server {

// gRPC widens its windows until a network's round trip is covered. Here there is none to cover, and
// the bytes that pile up leave the cache before they are read.
inline void TuneForLocalClients(grpc::ServerBuilder& builder) {
  constexpr int kWindow = 2 << 20;
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindow);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kWindow);
}

}  // namespace quantwire::server
