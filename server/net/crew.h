// Decides how many of the dispatcher's threads poll the network; the others sleep.
//
// When a thread leaves gRPC's poller with an event, gRPC wakes any other that waits there to take
// its place. That costs more than a small call does, so a thread polls only if there is a call for
// it to serve.

#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "server/core/quota.h"

namespace quantwire::server {

class Crew {
 public:
  // One thread polls for each of `calls`: at least one, and at most `most`.
  Crew(const Quota& calls, int most) : calls_(calls), most_(most) {}

  // A thread starts off duty, and goes off duty for work that may take long.
  void GoOnDuty() {
    const std::lock_guard lock(mutex_);
    ++on_duty_;
  }

  void GoOffDuty() {
    const std::lock_guard lock(mutex_);
    if (--on_duty_ < Wanted()) needed_.notify_one();
  }

  // Called between events. Wakes another thread if too few are on duty, and sleeps if too many are.
  void Balance() {
    std::unique_lock lock(mutex_);
    --on_duty_;
    needed_.wait(lock, [this] { return on_duty_ < Wanted() || dismissed_; });
    if (++on_duty_ < Wanted()) needed_.notify_one();
  }

  // From now on no thread sleeps.
  void Dismiss() {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
    needed_.notify_all();
  }

 private:
  int64_t Wanted() const { return std::clamp<int64_t>(calls_.used(), 1, most_); }

  const Quota& calls_;
  const int most_;
  std::mutex mutex_;
  std::condition_variable needed_;
  int on_duty_ = 0;
  bool dismissed_ = false;
};

}  // namespace quantwire::server
