// Addresses to listen on, and the files of Unix sockets.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/core/owned.h"

namespace quantwire::server {

// HOST:PORT, [IPV6]:PORT or unix:PATH.
struct Address {
  static absl::StatusOr<Address> Parse(const std::string& text);

  bool is_unix() const { return !path.empty(); }
  // Whether only this machine can reach it.
  bool is_local() const;
  std::string ToString() const;

  std::string host{};
  int port = 0;
  std::string path{};
};

// The error of failing to listen on `address`.
absl::Status CannotListen(const Address& address, const std::string& cause);

// Makes way for a socket at a Unix address by removing one that a dead server left. Fails if a
// live server has it, or if the file is not a socket.
absl::Status ClearSocketPath(const Address& address);

absl::Status SetSocketMode(const Address& address, unsigned mode);

// A non-blocking socket that listens on `address`. A port of 0 is replaced by the one chosen.
absl::StatusOr<OwnedFd> Listen(Address& address);

}  // namespace quantwire::server
