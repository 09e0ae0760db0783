// Carries one RPC between gRPC and its session.
//
// Reading, working and writing overlap, each with one message: the next request is read and the
// last reply written while the session works. So a call holds at most two requests and two replies,
// and a client that does not read stops being read from.
//
// Every method is served as a stream of raw messages, even a unary one. That way a call is
// authenticated and admitted before its request is read, and bytes that do not parse get an error.

#pragma once

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/core/quota.h"
#include "server/net/dispatcher.h"
#include "server/net/fair_queue.h"
#include "server/rpc/session.h"

namespace quantwire::server {

// A call destroys itself, through its dispatcher, once nothing is pending.
class Call {
 public:
  explicit Call(Dispatcher& dispatcher);

  // Waits for a client.
  void Request(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue);

  // Handles an event from the completion queue.
  static void Complete(void* tag, bool ok);

  // Returns whether the call wants another turn.
  bool TakeBulkTurn();
  // Whether its last turn was too short to be worth waking another thread for.
  bool turns_are_short() const { return turns_are_short_; }

  FairQueue::Place& place() { return place_; }

  void Tick();

 private:
  using Lock = std::unique_lock<std::mutex>;

  // An operation that gRPC may be carrying out, and what to do when it has.
  struct Operation {
    Call* call;
    void (Call::*then)(bool ok);
    bool pending = false;
  };
  // Its end cannot be handled before the lock is let go, so it is marked once it has really begun.
  static void Start(Operation& operation, absl::FunctionRef<void(void* tag)> start);

  // Does all that can be done without waiting, then unlocks. Returns true, with `working_` set, if
  // bulk work is next. Otherwise the call may be gone.
  bool Proceed(Lock lock);

  // These run with the lock held.
  void OnAccepted(bool ok);
  void OnRead(bool ok);
  void OnWritten(bool ok);
  void OnFinished(bool ok);
  void OnClosed(bool ok);
  absl::Status Admit();
  void End(absl::Status outcome);
  void StartOperations();
  void StartOperationsOrThrow();
  void Cancel(const char* message);
  void SendReply();
  void SendOutcome();
  void Release();
  bool HasWork() const;
  void Work(Lock& lock);
  void TimeOut();
  void Record();
  void CountAndLog();

  // These run without the lock, on the one thread that set `working_`.
  absl::StatusOr<std::optional<Reply>> Step(grpc::ByteBuffer& message);
  absl::Status Accept(grpc::ByteBuffer& message);

  Dispatcher& dispatcher_;
  State& state_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};

  std::mutex mutex_;
  Operation accept_{this, &Call::OnAccepted};
  Operation read_{this, &Call::OnRead};
  Operation write_{this, &Call::OnWritten};
  Operation finish_{this, &Call::OnFinished};
  Operation close_{this, &Call::OnClosed};

  const Dispatcher::Route* route_ = nullptr;
  std::optional<Quota::Share> slot_;
  Clock::time_point started_;
  Clock::time_point last_active_;

  grpc::ByteBuffer arriving_;
  bool request_waiting_ = false;
  bool may_read_ = true;
  bool client_done_ = false;
  std::optional<Reply> reply_waiting_;

  // While `working_` is set, the session and the request that it reads belong to one thread.
  bool working_ = false;
  bool turns_are_short_ = false;
  FairQueue::Place place_{this};
  std::unique_ptr<Session> session_;
  std::vector<grpc::Slice> request_;

  std::optional<absl::Status> outcome_;
  bool finish_sent_ = false;
  // Whether the call was cut off before its outcome could be sent.
  bool cancelled_ = false;
  bool recorded_ = false;
};

}  // namespace quantwire::server
