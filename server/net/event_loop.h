// One thread that waits on many sockets and timers: HTTP, the side sockets and housekeeping. No
// slow peer can hold it up, and it never converts.

#pragma once

#include <event2/event.h>

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "server/core/owned.h"

namespace quantwire::server {

timeval ToTimeval(std::chrono::microseconds duration);

class EventLoop {
 public:
  static constexpr std::chrono::milliseconds kTickPeriod{100};

  static absl::StatusOr<std::unique_ptr<EventLoop>> Create();
  ~EventLoop() { Stop(); }

  // Whatever is attached to this must be destroyed after Stop, and before the loop.
  event_base* base() const { return base_.get(); }

  void Start(std::function<void()> tick);
  void Stop();

 private:
  EventLoop() = default;

  Owned<event_base, event_base_free> base_;
  Owned<event, event_free> timer_;
  std::function<void()> tick_;
  std::thread thread_;
};

}  // namespace quantwire::server
