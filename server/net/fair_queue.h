// The calls that wait for a turn at bulk work, which share the threads' time equally.
//
// The next is the one that has had the least time, so a cheap conversion gets many turns for each
// that a dear one gets. The queue allocates nothing, and one thread at a time may use it.

#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

namespace quantwire::server {

class Call;

class FairQueue {
 public:
  using Duration = std::chrono::steady_clock::duration;

  // A call's own, for all its life.
  struct Place {
    Call* call;
    // The call adds the length of each of its turns.
    Duration served{};
    // A call that has ended goes first, since all that it has left to do is to let go. Any thread
    // may set this.
    std::atomic<bool> ended = false;
    Place* next = nullptr;
  };

  bool empty() const { return newest_ == nullptr; }

  void Push(Place& place) {
    place.served = std::max(place.served, fair_share_);
    place.next = std::exchange(newest_, &place);
    ++size_;
  }

  Call* Pop() {
    const auto rank = [](const Place* place) { return place->ended ? Duration() : place->served; };
    Place** best = &newest_;
    for (Place** link = &newest_; *link != nullptr; link = &(*link)->next) {
      if (rank(*link) <= rank(*best)) best = link;
    }
    --size_;
    return std::exchange(*best, (*best)->next)->call;
  }

  void TurnTook(Duration time) { fair_share_ += time / (size_ + 1); }

 private:
  Place* newest_ = nullptr;
  int size_ = 0;
  // What a call would have had by now if it had always been here. One that joins starts from this,
  // so neither a pause nor a run of new calls can shut the others out.
  Duration fair_share_{};
};

}  // namespace quantwire::server
