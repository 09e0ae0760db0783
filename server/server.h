// The whole service: its listeners, its threads and its shutdown.
//
//   auto server = Server::Start(config);
//   WaitForSignal();
//   (*server)->Drain();

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/config.h"

namespace quantwire::server {

class Server {
 public:
  // Checks the kernels against the reference, and only then listens.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Config& config);

  // Cancels the calls that are left. It waits for writes under way, which a frozen client holds up.
  ~Server();

  // Stops being ready, waits `shutdown_delay`, and gives running tensors `shutdown_grace` to
  // finish. Returns how many calls did not. Call it at most once.
  int64_t Drain();

  // With the ports that were chosen. The HTTP address is empty if HTTP is off.
  std::vector<std::string> addresses() const;
  std::string http_address() const;
  // Those of `addresses()` that other machines may reach.
  std::vector<std::string> exposed_addresses() const;

  const kernels::Engine& engine() const;

 private:
  struct Impl;
  explicit Server(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace quantwire::server
