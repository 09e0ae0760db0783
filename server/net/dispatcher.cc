#include "server/net/dispatcher.h"

#include "absl/strings/str_cat.h"
#include "server/net/call.h"

namespace quantwire::server {
namespace {

// Threads that bulk work never takes.
constexpr int kSpareThreads = 1;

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
    threads_.emplace_back([this] {
      void* tag = nullptr;
      bool ok = false;
      crew_.GoOnDuty();
      for (crew_.Balance(); queue_->Next(&tag, &ok); crew_.Balance()) Call::Complete(tag, ok);
    });
  }
}

void Dispatcher::Tick() {
  const std::lock_guard lock(calls_mutex_);
  for (Call* call : calls_) call->Tick();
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
  auto* call = new Call(*this);
  {
    const std::lock_guard lock(calls_mutex_);
    calls_.insert(call);
  }
  call->Request(service_, *queue_);
}

const Dispatcher::Route& Dispatcher::Find(const std::string& path) const {
  const auto entry = routes_.find(path);
  return entry == routes_.end() ? unknown_route_ : entry->second;
}

void Dispatcher::RunBulk(Call* call) {
  std::unique_lock lock(bulk_mutex_);
  bulk_queue_.push_back(call);
  if (bulk_threads_ == state_.engine.threads()) return;
  ++bulk_threads_;
  bool on_duty = true;
  for (int turn = 0; !bulk_queue_.empty(); ++turn) {
    Call* next = bulk_queue_.front();
    bulk_queue_.pop_front();
    lock.unlock();
    if (on_duty && (turn > 0 || !next->turns_are_short())) {
      crew_.GoOffDuty();
      on_duty = false;
    }
    const bool has_more = next->TakeBulkTurn();
    lock.lock();
    if (has_more) bulk_queue_.push_back(next);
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
