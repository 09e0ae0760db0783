#include "server/net/dispatcher.h"

#include <pthread.h>

#include <tuple>

#include "absl/strings/str_cat.h"
#include "server/core/log.h"
#include "server/core/out_of_memory.h"
#include "server/net/call.h"
#include "server/net/event_loop.h"

namespace quantwire::server {
namespace {

// Threads that bulk work never takes.
constexpr int kSpareThreads = 1;

// A thread with nothing to do still returns from polling this often, to show that it can.
constexpr std::chrono::seconds kPollPeriod{1};
constexpr int kMaxTicksWithoutPoll = std::chrono::seconds(5) / EventLoop::kTickPeriod;
// A turn takes milliseconds, but far longer under a tight CPU quota.
constexpr int kMaxTicksWithoutTurn = std::chrono::seconds(60) / EventLoop::kTickPeriod;

constexpr const char* kTypeNames[] = {"unary", "server_stream", "bidi_stream"};

}  // namespace

Dispatcher::Dispatcher(State& state, const Security& security, grpc::ServerBuilder& builder)
    : state_(state),
      security_(security),
      unknown_route_{.metrics = state.metrics.ForMethod("unknown", "unknown", "unknown")},
      queue_(builder.AddCompletionQueue()),
      crew_(state.streams, state.engine.threads()) {
  for (const Method& method : Methods()) {
    routes_[absl::StrCat("/", method.service, "/", method.name)] = {
        &method, state.metrics.ForMethod(kTypeNames[method.type], method.service, method.name)};
  }
  builder.RegisterAsyncGenericService(&service_);
}

void Dispatcher::Start() {
  for (int i = 0; i < state_.engine.threads() + kSpareThreads; ++i) {
    Invite();
    threads_.emplace_back([this] { Serve(); });
    pthread_setname_np(threads_.back().native_handle(), "quantwire-calls");
  }
}

void Dispatcher::Serve() {
  crew_.GoOnDuty();
  for (;;) {
    crew_.Balance();
    void* tag = nullptr;
    bool ok = false;
    const gpr_timespec wait = gpr_time_from_seconds(kPollPeriod.count(), GPR_TIMESPAN);
    const grpc::CompletionQueue::NextStatus found = queue_->AsyncNext(&tag, &ok, wait);
    if (found == grpc::CompletionQueue::SHUTDOWN) return;
    if (ticks_without_poll_ != 0) ticks_without_poll_ = 0;
    if (found == grpc::CompletionQueue::GOT_EVENT) Call::Complete(tag, ok);
  }
}

void Dispatcher::Tick() {
  // Nothing may be asked of a server that is shutting down.
  if (state_.phase != Phase::kReady) invitations_owed_ = 0;
  for (int owed = invitations_owed_.exchange(0); owed > 0; --owed) Invite();
  WatchForStall();
  const std::lock_guard lock(calls_mutex_);
  for (Call* call : calls_) call->Tick();
}

void Dispatcher::WatchForStall() {
  bool stalled = ++ticks_without_poll_ > kMaxTicksWithoutPoll;
  if (const std::unique_lock lock(bulk_mutex_, std::try_to_lock); lock) {
    if (bulk_threads_ == state_.engine.threads()) ++ticks_without_turn_;
    stalled = stalled || ticks_without_turn_ > kMaxTicksWithoutTurn;
  } else {
    stalled = stalled || state_.stalled;
  }
  if (state_.stalled.exchange(stalled) == stalled) return;
  Log(stalled ? Level::kError : Level::kInfo, stalled ? "stalled" : "resumed");
}

void Dispatcher::AwaitCalls(Clock::time_point deadline) {
  std::unique_lock lock(calls_mutex_);
  no_calls_.wait_until(lock, deadline, [this] { return calls_.empty(); });
}

void Dispatcher::Stop() {
  {
    std::unique_lock lock(calls_mutex_);
    no_calls_.wait(lock, [this] { return calls_.empty(); });
  }
  queue_->Shutdown();
  crew_.Dismiss();
  for (std::thread& thread : threads_) thread.join();
  // gRPC wants the queue read to its end, even if no thread ever started.
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok)) {
  }
}

void Dispatcher::Invite() {
  std::unique_ptr<Call> call;
  const bool made = IfMemoryAllows([&] {
    call = std::make_unique<Call>(*this);
    const std::lock_guard lock(calls_mutex_);
    calls_.insert(call.get());
  });
  if (made && IfMemoryAllows([&] { call->Request(service_, *queue_); })) {
    std::ignore = call.release();  // `calls_` owns it.
    return;
  }
  if (made) Destroy(call.release());
  ++invitations_owed_;
}

const Dispatcher::Route& Dispatcher::Find(const std::string& path) const {
  const auto entry = routes_.find(path);
  return entry == routes_.end() ? unknown_route_ : entry->second;
}

void Dispatcher::RunBulk(FairQueue::Place& place) {
  std::unique_lock lock(bulk_mutex_);
  bulk_queue_.Push(place);
  if (bulk_threads_ == state_.engine.threads()) return;
  ++bulk_threads_;
  bool on_duty = true;
  for (int turn = 0; !bulk_queue_.empty(); ++turn) {
    Call* next = bulk_queue_.Pop();
    lock.unlock();
    if (on_duty && (turn > 0 || !next->turns_are_short())) {
      crew_.GoOffDuty();
      on_duty = false;
    }
    const Clock::time_point start = Clock::now();
    const bool has_more = next->TakeBulkTurn();
    lock.lock();
    ticks_without_turn_ = 0;
    bulk_queue_.TurnTook(Clock::now() - start);
    if (has_more) bulk_queue_.Push(next->place());
  }
  --bulk_threads_;
  if (!on_duty) crew_.GoOnDuty();
}

void Dispatcher::Destroy(Call* call) {
  const std::unique_ptr<Call> owned(call);
  const std::lock_guard lock(calls_mutex_);
  calls_.erase(call);
  if (calls_.empty()) no_calls_.notify_all();
}

}  // namespace quantwire::server
