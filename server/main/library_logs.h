// Turns what gRPC, Protobuf and libevent would print into events of our own log.

#pragma once

namespace quantwire::server {

void CaptureLibraryLogs();

}  // namespace quantwire::server
