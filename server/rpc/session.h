// What one call means, apart from how its bytes travel: request messages in, replies out.
//
//   for (const Pieces& request : requests) {
//     session.Accept(request);
//     while (session.busy()) {
//       if (std::optional<Reply> reply = *session.Advance()) Send(*reply);
//     }
//   }
//   absl::Status outcome = session.Close();
//
// A session never waits. One thread at a time may use it, and none after an error.

#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/config.h"
#include "server/rpc/messages.h"

namespace quantwire::server {

// The cheapest work on fewer bytes than this takes microseconds, and never queues behind larger
// work.
inline constexpr int64_t kBulkSize = 128 * kKiB;

// One call of Advance. Its length, and that of the kernels' last step in it, is how long a
// cancelled call goes on and how long others wait for its thread.
class Turn {
 public:
  bool over() const { return std::chrono::steady_clock::now() > end_; }

 private:
  std::chrono::steady_clock::time_point end_ =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(5);
};

class Session {
 public:
  virtual ~Session() = default;

  // Takes the next request, whose bytes must stay in place for as long as the session is busy.
  virtual absl::Status Accept(const Pieces& message) = 0;

  // Whether there is something for Advance to do.
  virtual bool busy() const = 0;

  // Works for about a Turn, and gives at most one reply.
  virtual absl::StatusOr<std::optional<Reply>> Advance() = 0;

  // The call's outcome, given that the client will send no more.
  virtual absl::Status Close() { return absl::OkStatus(); }

  // Tells the session that its replies have all been sent, and that no request is waiting.
  virtual void Rest() {}

  // Whether its work may take long, as on a tensor whose size times its cost passes kBulkSize.
  virtual bool bulk() const { return false; }

  // Whether ending the call now would leave a tensor unfinished.
  virtual bool mid_tensor() const { return false; }

  // The position of the current tensor on its stream, for methods that take tensors.
  virtual std::optional<int64_t> tensor_index() const { return std::nullopt; }
};

}  // namespace quantwire::server
