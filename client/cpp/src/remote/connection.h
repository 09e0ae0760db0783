// A client's replicas, and the retries that go round them.

#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/src/call.h"
#include "client/cpp/src/remote/replica.h"
#include "quantwire/client.h"

namespace quantwire::internal {

class Connection {
 public:
  static absl::StatusOr<std::unique_ptr<Connection>> Create(const std::string& addresses,
                                                            const ClientOptions& options);

  explicit Connection(ClientOptions options) : options_(std::move(options)) {}

  Lane lane() const { return options_.lane; }

  bool may_be_several() const { return replicas_.size() > 1 || !replicas_[0].on_unix_socket(); }
  // The servers behind all the addresses, as far as calls have met them.
  int ServerCount();

  using Attempt = std::function<absl::Status(Replica&)>;
  // Runs `attempt` on one replica after another, with a pause after each round of them, until it
  // ends in a way that another try would not change, or the retries or the time run out.
  absl::Status Retry(Call& call, const Attempt& attempt);

 private:
  struct Round {
    std::vector<Replica*> tried{};
    // How many of them would refuse the call again.
    size_t hopeless = 0;
    // The one that says most.
    absl::Status failure{};
    bool busy = false;
  };

  // The untried replica that is ready and has the fewest calls, by turns among equals. With none
  // ready, it waits for those that are connecting. Null ends the round.
  absl::StatusOr<Replica*> Pick(const Round& round, const Call& call);
  absl::Status Try(Replica& replica, const Attempt& attempt, Call& call);
  absl::Status Authorize(Call& call) const;

  const ClientOptions options_;
  std::deque<Replica> replicas_;
  std::atomic<size_t> turn_ = 0;
};

}  // namespace quantwire::internal
