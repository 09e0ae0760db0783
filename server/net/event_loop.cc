#include "server/net/event_loop.h"

#include <event2/thread.h>

#include <utility>

namespace quantwire::server {

timeval ToTimeval(std::chrono::microseconds duration) {
  return {.tv_sec = duration.count() / 1'000'000, .tv_usec = duration.count() % 1'000'000};
}

absl::StatusOr<std::unique_ptr<EventLoop>> EventLoop::Create() {
  [[maybe_unused]] static const int once = evthread_use_pthreads();
  std::unique_ptr<EventLoop> loop(new EventLoop);
  loop->base_.reset(event_base_new());
  if (!loop->base_) return absl::InternalError("cannot make an event loop");
  return loop;
}

void EventLoop::Start(std::function<void()> tick) {
  tick_ = std::move(tick);
  timer_.reset(event_new(
      base(), -1, EV_PERSIST,
      [](evutil_socket_t, short, void* loop) { static_cast<EventLoop*>(loop)->tick_(); }, this));
  const timeval period = ToTimeval(kTickPeriod);
  event_add(timer_.get(), &period);
  thread_ = std::thread([this] { event_base_dispatch(base()); });
}

void EventLoop::Stop() {
  if (!thread_.joinable()) return;
  event_base_loopexit(base(), nullptr);
  thread_.join();
}

}  // namespace quantwire::server
