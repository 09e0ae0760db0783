// Runs every call on one pool of threads, which poll the network and convert as well.
//
// The thread that reads a request converts it, so nothing is handed from thread to thread. Only as
// many threads as the kernels have may be in bulk work at once, and the pool has one more, which
// takes over the polling when that work may be long: small calls and health checks never wait for
// a large tensor to end.

#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_set>
#include <vector>

#include "server/core/state.h"
#include "server/net/crew.h"
#include "server/net/fair_queue.h"
#include "server/net/security.h"
#include "server/rpc/methods.h"

namespace quantwire::server {

class Call;
using Clock = std::chrono::steady_clock;

class Dispatcher {
 public:
  struct Route {
    const Method* method = nullptr;  // Null for a method that does not exist.
    MethodMetrics metrics;
  };

  // Adds itself to `builder`. It must outlive the server that is built.
  Dispatcher(State& state, const Security& security, grpc::ServerBuilder& builder);

  // Call it once the server has started.
  void Start();

  // Ends calls that have been idle too long, tells watchers of changes, and notices a stall. Call
  // it every EventLoop::kTickPeriod.
  void Tick();

  // Waits until the server's shutdown has begun and no call is left, or until the deadline.
  void AwaitCalls(Clock::time_point deadline);

  // Call it once the server has shut down, or has failed to start.
  void Stop();

 private:
  friend class Call;

  // What each thread does.
  void Serve();
  void WatchForStall();
  // Asks gRPC for one more call, now or at a tick when there is the memory.
  void Invite();
  const Route& Find(const std::string& path) const;
  // Has the call take turns at bulk work, on this thread if the limit allows.
  void RunBulk(FairQueue::Place& place);
  void Destroy(Call* call);

  State& state_;
  const Security& security_;
  std::map<std::string, Route> routes_;
  Route unknown_route_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  Crew crew_;
  std::vector<std::thread> threads_;

  std::mutex calls_mutex_;
  std::condition_variable no_calls_;
  std::unordered_set<Call*> calls_;
  std::atomic<int> invitations_owed_ = 0;

  std::mutex bulk_mutex_;
  int bulk_threads_ = 0;
  FairQueue bulk_queue_;

  // Ticks and not times, so that a process that was suspended as a whole has not stalled.
  std::atomic<int> ticks_without_poll_ = 0;
  int ticks_without_turn_ = 0;  // Under `bulk_mutex_`.
};

}  // namespace quantwire::server
