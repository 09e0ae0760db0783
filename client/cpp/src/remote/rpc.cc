#include "client/cpp/src/remote/rpc.h"

#include <google/protobuf/empty.pb.h>
#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/generic/generic_stub.h>

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "client/cpp/src/remote/liveness.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

using Clock = std::chrono::system_clock;

// How long an ended call waits for a write that the socket has not taken.
constexpr std::chrono::milliseconds kWriteGrace(50);

// Making a queue and ending it take a twentieth of a small call, so some are kept.
class SpareQueues {
 public:
  using Queue = std::unique_ptr<grpc::CompletionQueue>;

  static SpareQueues& Get() {
    static auto& spares = *new SpareQueues;
    return spares;
  }

  Queue Take() {
    const std::lock_guard lock(mutex_);
    return count_ > 0 ? std::move(queues_[--count_]) : std::make_unique<grpc::CompletionQueue>();
  }

  // It must have no event left.
  void Return(Queue queue) {
    const std::lock_guard lock(mutex_);
    if (count_ < queues_.size()) queues_[count_++] = std::move(queue);
  }

 private:
  std::mutex mutex_;
  std::array<Queue, 16> queues_;
  size_t count_ = 0;
};

absl::Status FromGrpc(const grpc::Status& status, const grpc::ClientContext& context) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto limit = trailers.find("quantwire-limit");
  return FromBackend(
      absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message()),
      limit == trailers.end() ? "" : std::string(limit->second.begin(), limit->second.end()));
}

}  // namespace

Request Frame(const google::protobuf::Message& message, bool last, int data_field,
              const grpc::Slice& data) {
  const std::string head = wire::Head(message, data_field, data.size());
  const grpc::Slice slices[] = {grpc::Slice(head), data};
  return {grpc::ByteBuffer(slices, data.size() > 0 ? 2 : 1), last};
}

absl::Status Reply::Take(const grpc::ByteBuffer& bytes) {
  std::optional<wire::SplitMessage> split;
  if (bytes.Dump(&slices_).ok()) {
    wire::Pieces pieces = wire::PiecesOf(slices_);
    split = data_field_ == 0 ? wire::SplitMessage{{}, std::move(pieces)}
                             : wire::Split(pieces, data_field_);
  }
  if (!split || !wire::Parse(split->rest, message_)) {
    return absl::InternalError("a reply from the server does not parse");
  }
  data_ = std::move(split->data);
  return absl::OkStatus();
}

// All that gRPC may touch while an operation is outstanding.
class Rpc::State {
 public:
  struct Operation {
    bool pending = false;
    bool ok = true;
  };

  explicit State(std::shared_ptr<grpc::Channel> channel) : channel(std::move(channel)) {}

  ~State() {
    while (busy()) Wait();
    stream.reset();
    unary.reset();
    context.reset();
    while (lent > 0) Wait(Clock::now() + std::chrono::milliseconds(1));
    SpareQueues::Get().Return(std::move(queue));
  }

  bool busy() const { return read.pending || write.pending || finish.pending; }

  static void* Start(Operation& operation) {
    operation.pending = true;
    return &operation;
  }

  // Whether an operation ended by then.
  bool Wait(Clock::time_point until = Clock::time_point::max()) {
    void* tag = nullptr;
    bool ok = false;
    if (queue->AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return false;
    *static_cast<Operation*>(tag) = {.pending = false, .ok = ok};
    return true;
  }

  std::shared_ptr<grpc::Channel> channel;
  SpareQueues::Queue queue = SpareQueues::Get().Take();
  std::optional<grpc::ClientContext> context{std::in_place};
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> unary;
  grpc::ByteBuffer incoming;
  grpc::Status status;
  Operation read, write, finish;
  bool finished = false;
  std::atomic<int> lent = 0;
};

Rpc::Rpc(Replica& replica, std::shared_ptr<grpc::Channel> channel, const Call& call)
    : replica_(replica), call_(call), state_(std::make_unique<State>(std::move(channel))) {}

Rpc::~Rpc() {
  if (!state_->finished) state_->context->TryCancel();
  if (!state_->busy()) return;
  const auto until = Clock::now() + kWriteGrace;
  while (state_->busy() && state_->Wait(until)) continue;
  // Even a cancelled write ends only once the socket takes it, which a frozen server puts off for
  // ever. That must not hold the caller past its deadline.
  if (state_->busy() && state_->lent == 0) {
    std::thread([state = std::move(state_)]() mutable { state.reset(); }).detach();
  }
}

grpc::Slice Rpc::Lend(Bytes bytes) {
  // A call that may have to leave a write behind cannot leave the caller's memory with it. Any
  // call on a Unix socket may have to: only TCP ends a write that the server never takes.
  if (call_.interruptible() || replica_.on_unix_socket()) return {bytes.data(), bytes.size()};
  ++state_->lent;
  return {const_cast<std::byte*>(bytes.data()), bytes.size(),
          [](void* lent) { --*static_cast<std::atomic<int>*>(lent); }, &state_->lent};
}

absl::Status Rpc::Prepare() {
  grpc::ClientContext& context = *state_->context;
  if (call_.deadline != absl::InfiniteFuture()) {
    context.set_deadline(absl::ToChronoTime(call_.deadline));
  }
  if (!call_.authorization.empty()) context.AddMetadata("authorization", call_.authorization);
  return call_.Check();
}

// gRPC's own deadline and its pings both wait behind a write that the socket has not taken.
// NOLINTBEGIN(misc-no-recursion): a probe ends before it is time for it to probe.
absl::Status Rpc::Await() {
  const auto interval =
      absl::ToChronoMilliseconds(call_.interruptible() ? kCheckInterval : absl::Seconds(0.25));
  absl::Time since = absl::Now();
  while (!state_->Wait(Clock::now() + interval)) {
    RETURN_IF_ERROR(call_.Check());
    if (absl::Now() - since < kPingInterval) continue;
    const Call probe(CallOptions{.timeout = std::min(kAnswerTimeout, call_.deadline - absl::Now()),
                                 .stop = call_.stop});
    const absl::Status answer = Rpc(replica_, state_->channel, probe).Health();
    RETURN_IF_ERROR(call_.Check());
    if (absl::IsDeadlineExceeded(answer)) {
      replica_.Suspect();
      return FromBackend(absl::UnavailableError("the server has stopped answering"));
    }
    since = absl::Now();
  }
  return absl::OkStatus();
}

absl::Status Rpc::Health() {
  // These have the wire form of grpc.health.v1's messages. Linking those themselves would clash
  // with a program that has its own copy.
  constexpr int kServing = 1;
  google::protobuf::Int32Value reply;
  RETURN_IF_ERROR(Unary("/grpc.health.v1.Health/Check", google::protobuf::Empty(), reply));
  if (reply.value() == kServing) return absl::OkStatus();
  return FromBackend(absl::UnavailableError("the server is not serving"));
}
// NOLINTEND(misc-no-recursion)

absl::Status Rpc::Outcome() {
  state_->finished = true;
  // A call that reached no server has no peer.
  if (!replica_.on_unix_socket() &&
      (state_->status.ok() || state_->status.error_code() == grpc::INVALID_ARGUMENT)) {
    replica_.Met(state_->context->peer());
  }
  if (state_->status.ok()) {
    replica_.Heard();
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(call_.Check());
  return FromGrpc(state_->status, *state_->context);
}

absl::Status Rpc::Unary(const char* method, const Request& request, Reply& reply) {
  RETURN_IF_ERROR(Prepare());
  State& state = *state_;
  state.unary = grpc::GenericStub(state.channel)
                    .PrepareUnaryCall(&*state.context, method, request.bytes, state.queue.get());
  state.unary->StartCall();
  state.unary->Finish(&state.incoming, &state.status, State::Start(state.finish));
  RETURN_IF_ERROR(Await());
  RETURN_IF_ERROR(Outcome());
  return reply.Take(state.incoming);
}

absl::Status Rpc::Stream(const char* method,
                         const std::function<absl::StatusOr<std::optional<Request>>()>& next,
                         Reply& reply, const std::function<absl::Status()>& receive) {
  RETURN_IF_ERROR(Prepare());
  State& state = *state_;
  grpc::ClientContext& context = *state.context;
  // The headers then share a packet with the first request, and StartCall has no event.
  context.set_initial_metadata_corked(true);
  state.stream = grpc::GenericStub(state.channel).PrepareCall(&context, method, state.queue.get());
  state.stream->StartCall(nullptr);

  bool sent_all = false;
  const auto send = [&]() -> absl::Status {
    if (sent_all || state.write.pending || !state.write.ok) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::optional<Request> request, next());
    if (!request) return absl::OkStatus();
    sent_all = request->last;
    grpc::WriteOptions options;
    if (sent_all) options.set_last_message();
    state.stream->Write(request->bytes, options, State::Start(state.write));
    return absl::OkStatus();
  };

  RETURN_IF_ERROR(send());
  state.stream->Read(&state.incoming, State::Start(state.read));
  for (;;) {
    RETURN_IF_ERROR(call_.Check());
    RETURN_IF_ERROR(Await());
    if (!state.read.pending) {
      if (!state.read.ok) break;
      replica_.Heard();
      grpc::ByteBuffer message;
      message.Swap(&state.incoming);
      state.stream->Read(&state.incoming, State::Start(state.read));
      RETURN_IF_ERROR(reply.Take(message));
      RETURN_IF_ERROR(receive());
    }
    RETURN_IF_ERROR(send());
  }
  state.stream->Finish(&state.status, State::Start(state.finish));
  while (state.finish.pending) RETURN_IF_ERROR(Await());
  return Outcome();
}

}  // namespace quantwire::internal
