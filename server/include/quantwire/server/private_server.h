// Runs the service inside this process, on a Unix socket in a folder that only this user can enter.
//
//   absl::StatusOr<PrivateServer> server = PrivateServer::Start({.threads = 4});
//   Connect(server->address());
//
// It reads no environment variable but TMPDIR, handles no signal, logs nothing and never times an
// idle call out. Destroying it cancels the calls in progress and removes the folder.

#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace quantwire::server {

class PrivateServer {
 public:
  // As the flags of `quantwire-server`.
  struct Options {
    int threads = 0;
    std::string isa = "auto";
  };

  static absl::StatusOr<PrivateServer> Start(const Options& options);

  PrivateServer(PrivateServer&& other) noexcept;
  PrivateServer& operator=(PrivateServer&& other) noexcept;
  ~PrivateServer();

  // "unix:PATH".
  const std::string& address() const;

 private:
  struct Impl;
  explicit PrivateServer(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace quantwire::server
