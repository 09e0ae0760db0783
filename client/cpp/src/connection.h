// A client's replicas, and the retries that go round them.

#pragma once

#include <sys/types.h>

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "client/cpp/src/call.h"
#include "client/cpp/src/replica.h"
#include "quantwire/client.h"

namespace quantwire::internal {

class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Create(const std::string& addresses,
                                                            const ClientOptions& options);

  explicit Connection(ClientOptions options);

  Lane lane() const { return options_.lane; }

  // Runs `attempt` on one replica after another, until it ends in a way that another try would not
  // change, or the retries or the time run out.
  absl::Status Retry(Call& call, const std::function<absl::Status(Replica&)>& attempt);

 private:
  Replica& Pick();
  absl::Status Authorize(Call& call) const;

  const ClientOptions options_;
  const pid_t process_;
  std::deque<Replica> replicas_;
  std::atomic<size_t> turn_ = 0;
};

}  // namespace quantwire::internal
