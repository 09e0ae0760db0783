#include "server/net/call.h"

#include <grpc/grpc.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "quantwire/kernels/limits.h"
#include "server/core/log.h"
#include "server/core/out_of_memory.h"

namespace quantwire::server {
namespace {

// How long a draining server waits for a call between tensors to end by itself.
constexpr std::chrono::milliseconds kDrainPatience{200};

constexpr std::chrono::microseconds kShortTurn{500};

// Messages quote clients' text, and clients refuse trailers of more than 8 KiB.
std::string Shorten(const absl::Status& status) {
  constexpr size_t kKept = 500;
  std::string text(status.message());
  if (text.size() <= 3 * kKept) return text;
  const auto character_start = [&](size_t at) {
    while (at > 0 && (text[at] & 0xC0) == 0x80) --at;
    return at;
  };
  const size_t head = character_start(kKept);
  return text.replace(head, character_start(text.size() - kKept) - head, "...");
}

std::string PassedLimit(const absl::Status& status) {
  return absl::IsDeadlineExceeded(status) ? "idle_timeout" : kernels::LimitName(status);
}

std::string RefusalReason(const absl::Status& status) {
  if (absl::IsUnauthenticated(status)) return "unauthenticated";
  if (absl::IsUnavailable(status)) return "shutting_down";
  return status == kOutOfMemory ? "out_of_memory" : PassedLimit(status);
}

grpc::ByteBuffer ToBuffer(Reply reply) {
  grpc::Slice slices[2] = {grpc::Slice(reply.head), grpc::Slice()};
  if (!reply.data) return {slices, 1};
  slices[1] = grpc::Slice(reply.data.get(), reply.data_size,
                          [](void* data) { delete[] static_cast<std::byte*>(data); });
  std::ignore = reply.data.release();
  return {slices, 2};
}

}  // namespace

Call::Call(Dispatcher& dispatcher) : dispatcher_(dispatcher), state_(dispatcher.state_) {}

void Call::Start(Operation& operation, absl::FunctionRef<void(void* tag)> start) {
  start(&operation);
  operation.pending = true;
}

void Call::Request(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue) {
  const Lock lock(mutex_);
  Start(close_, [&](void* tag) { context_.AsyncNotifyWhenDone(tag); });
  Start(accept_, [&](void* tag) { service.RequestCall(&context_, &stream_, &queue, &queue, tag); });
}

void Call::Complete(void* tag, bool ok) {
  Operation& operation = *static_cast<Operation*>(tag);
  Call* call = operation.call;
  if (&operation == &call->accept_ && ok) call->dispatcher_.Invite();
  Lock lock(call->mutex_);
  operation.pending = false;
  call->last_active_ = Clock::now();
  (call->*operation.then)(ok);
  if (call->Proceed(std::move(lock))) call->dispatcher_.RunBulk(call->place_);
}

bool Call::TakeBulkTurn() {
  Lock lock(mutex_);
  const Clock::time_point start = Clock::now();
  Work(lock);
  const Clock::duration length = std::max(last_active_, start) - start;
  turns_are_short_ = length < kShortTurn;
  place_.served += length;
  return Proceed(std::move(lock));
}

bool Call::Proceed(Lock lock) {
  StartOperations();
  while (HasWork()) {
    working_ = true;
    const bool large_request = request_waiting_ && arriving_.Length() > kBulkSize;
    if (session_->bulk() || large_request) return true;
    Work(lock);
    StartOperations();
  }
  if (working_ || accept_.pending || read_.pending || write_.pending || finish_.pending ||
      close_.pending) {
    return false;
  }
  Record();
  lock.unlock();
  dispatcher_.Destroy(this);
  return false;
}

void Call::OnAccepted(bool ok) {
  if (!ok) {
    // The server has shut down. gRPC reports no close for a call that never began.
    close_.pending = false;
    return;
  }
  started_ = last_active_;
  route_ = &dispatcher_.Find(context_.method());
  route_->metrics.Started();
  if (absl::Status refusal = UnlessOutOfMemory([this] { return Admit(); }); !refusal.ok()) {
    End(std::move(refusal));
  }
}

absl::Status Call::Admit() {
  const Method* method = route_->method;
  if (method == nullptr) {
    return absl::UnimplementedError(absl::StrCat("there is no method ", context_.method()));
  }
  if (method->access != Method::kAnyone)
    RETURN_IF_ERROR(dispatcher_.security_.Authenticate(context_));
  if (method->access == Method::kAuthenticatedOnUnixSocket &&
      !absl::StartsWith(context_.peer(), "unix")) {
    return absl::FailedPreconditionError(absl::StrCat(method->name, " needs a Unix socket"));
  }
  slot_.emplace(method->access == Method::kAnyone ? state_.health_streams : state_.streams);
  RETURN_IF_ERROR(slot_->Resize(1));
  session_ = method->open(state_);
  return absl::OkStatus();
}

void Call::OnRead(bool ok) {
  request_waiting_ = ok;
  client_done_ = !ok;
  may_read_ = ok && route_->method->type == Method::kBidiStream;
  if (ok) route_->metrics.Received();
}

void Call::OnWritten(bool ok) {
  if (ok) return;
  cancelled_ = true;
  End(absl::CancelledError());
}

void Call::OnFinished(bool /*ok*/) {}

void Call::OnClosed(bool /*ok*/) {
  cancelled_ = cancelled_ || context_.IsCancelled();
  End(absl::CancelledError());
}

// The first outcome stands.
void Call::End(absl::Status outcome) {
  if (!outcome_) outcome_ = std::move(outcome);
  place_.ended = true;
}

void Call::StartOperations() {
  if (IfMemoryAllows([this] { StartOperationsOrThrow(); })) return;
  // A reply or the outcome could not be put together. This status needs no memory of ours.
  outcome_ = kOutOfMemory;
  Cancel(kOutOfMemoryMessage);
}

// Sends the outcome's code at once, whatever is under way.
void Call::Cancel(const char* message) {
  cancelled_ = true;
  grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(outcome_->code()),
                               message, nullptr);
}

void Call::StartOperationsOrThrow() {
  if (route_ == nullptr) return;
  // Even a cancelled write ends only once the socket takes it, which a frozen client puts off for
  // ever. So nothing else waits for it.
  if (cancelled_ && !working_) {
    Release();
    Record();
  }
  if (finish_sent_) return;
  if (!outcome_ && may_read_ && !read_.pending && !request_waiting_) {
    Start(read_, [&](void* tag) { stream_.Read(&arriving_, tag); });
  }
  if (write_.pending) return;
  if (reply_waiting_ && !cancelled_) return SendReply();
  if (working_) return;
  if (outcome_) return SendOutcome();
  if (!request_waiting_ && !session_->busy()) session_->Rest();
}

void Call::SendReply() {
  route_->metrics.Sent();
  const grpc::ByteBuffer buffer = ToBuffer(*std::exchange(reply_waiting_, {}));
  if (route_->method->type != Method::kUnary) {
    return Start(write_, [&](void* tag) { stream_.Write(buffer, tag); });
  }
  End(absl::OkStatus());
  slot_.reset();
  finish_sent_ = true;
  Start(finish_, [&](void* tag) { stream_.WriteAndFinish(buffer, {}, grpc::Status::OK, tag); });
}

void Call::SendOutcome() {
  if (!outcome_->ok()) {
    if (const std::optional<int64_t> index = session_ ? session_->tensor_index() : std::nullopt) {
      context_.AddTrailingMetadata("quantwire-tensor", absl::StrCat(*index));
    }
    if (const std::string limit = PassedLimit(*outcome_); !limit.empty()) {
      context_.AddTrailingMetadata("quantwire-limit", limit);
    }
  }
  // Given back first, so that a client that sees this call end can start another.
  Release();
  const grpc::Status status(static_cast<grpc::StatusCode>(outcome_->code()), Shorten(*outcome_));
  finish_sent_ = true;
  Start(finish_, [&](void* tag) { stream_.Finish(status, tag); });
}

void Call::Release() {
  slot_.reset();
  session_.reset();
  request_.clear();
  reply_waiting_.reset();
}

bool Call::HasWork() const {
  return session_ && !outcome_ && !working_ && !reply_waiting_ &&
         (request_waiting_ || client_done_ || session_->busy());
}

// Takes one step, and clears `working_`.
void Call::Work(Lock& lock) {
  if (outcome_) {
    working_ = false;
    return;
  }
  grpc::ByteBuffer message;
  if (!session_->busy()) {
    if (!request_waiting_) {
      working_ = false;
      return End(UnlessOutOfMemory([this] {
        return route_->method->type == Method::kBidiStream
                   ? session_->Close()
                   : absl::InvalidArgumentError("the call ended without a request");
      }));
    }
    message.Swap(&arriving_);
    request_waiting_ = false;
    StartOperations();
  }

  lock.unlock();
  absl::StatusOr<std::optional<Reply>> reply = UnlessOutOfMemory([&] { return Step(message); });
  lock.lock();

  working_ = false;
  last_active_ = Clock::now();
  if (!reply.ok()) return End(reply.status());
  reply_waiting_ = *std::move(reply);
}

absl::StatusOr<std::optional<Reply>> Call::Step(grpc::ByteBuffer& message) {
  if (!session_->busy()) {
    const bool in_bulk_turn = session_->bulk() || message.Length() > kBulkSize;
    RETURN_IF_ERROR(Accept(message));
    // A short request may open a large tensor, whose work must wait its turn.
    if (!session_->busy() || (session_->bulk() && !in_bulk_turn)) return std::nullopt;
  }
  absl::StatusOr<std::optional<Reply>> reply = session_->Advance();
  if (!session_->busy()) request_.clear();
  return reply;
}

absl::Status Call::Accept(grpc::ByteBuffer& message) {
  const int64_t limit = state_.config.max_message_size;
  if (std::cmp_greater(message.Length(), limit)) {
    return kernels::LimitError("max_message_size",
                               absl::StrCat("the request has ", message.Length(),
                                            " bytes, but max_message_size is ", limit));
  }
  request_.clear();
  if (message.Valid() && !message.Dump(&request_).ok()) {
    return absl::InvalidArgumentError("the request cannot be read");
  }
  return session_->Accept(wire::PiecesOf(request_));
}

void Call::Tick() {
  Lock lock(mutex_, std::try_to_lock);
  if (!lock || route_ == nullptr || working_ || cancelled_) return;
  const std::chrono::duration<double> quiet = Clock::now() - last_active_;
  const double idle_timeout = state_.config.idle_timeout;
  const bool writing = write_.pending || finish_.pending;

  if (HasWork()) {
    // Only a health watch finds work without an event, and that work is small.
    working_ = true;
    Work(lock);
  } else if ((read_.pending || writing) && idle_timeout > 0 && quiet.count() > idle_timeout) {
    IfMemoryAllows([this] { TimeOut(); });
  } else if (state_.phase == Phase::kDraining && !outcome_ && !session_->mid_tensor() && !writing &&
             quiet > kDrainPatience) {
    End(UnlessOutOfMemory([] { return absl::UnavailableError("the server is shutting down"); }));
  }
  StartOperations();
}

void Call::TimeOut() {
  const std::string message =
      absl::StrCat("the client neither sent nor read a message within idle_timeout, ",
                   state_.config.idle_timeout, " s");
  outcome_ = absl::DeadlineExceededError(message);
  if (!write_.pending && !finish_sent_) return;
  // A status cannot overtake a reply that the client does not read, but a cancellation can.
  Cancel(message.c_str());
}

void Call::Record() {
  if (route_ == nullptr || std::exchange(recorded_, true)) return;
  IfMemoryAllows([this] { CountAndLog(); });
}

void Call::CountAndLog() {
  absl::Status status = *outcome_;
  const std::string refusal = RefusalReason(status);
  // A cancellation looks to the session like a stream that ended early.
  if (cancelled_ && refusal.empty()) {
    const bool late = context_.deadline() <= std::chrono::system_clock::now();
    status = late ? absl::DeadlineExceededError("the call's deadline passed")
                  : absl::CancelledError("the call was cancelled");
  }
  route_->metrics.Handled(status.code(),
                          std::chrono::duration<double>(Clock::now() - started_).count());
  if (status.ok()) return;
  if (!refusal.empty()) state_.metrics.Refused(refusal);
  const bool notable =
      absl::IsInternal(status) || (!refusal.empty() && !absl::IsUnavailable(status));
  const Level level = notable ? Level::kWarning : Level::kDebug;
  if (!Logs(level)) return;
  Log(level, refusal.empty() ? "call_failed" : "call_refused",
      {{"method", route_->method != nullptr ? route_->method->name : "unknown"},
       {"peer", context_.peer()},
       {"code", absl::StatusCodeToString(status.code())},
       {"message", Shorten(status)}});
}

}  // namespace quantwire::server
