#include "client/cpp/src/rpc.h"

#include <grpcpp/generic/generic_stub.h>

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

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
  return Remote(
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

Rpc::Rpc(const std::shared_ptr<grpc::Channel>& channel, const Call& call)
    : call_(call), state_(std::make_unique<State>(channel)) {}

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
  // A call that may have to leave a write behind cannot leave the caller's memory with it.
  if (call_.interruptible()) return {bytes.data(), bytes.size()};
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

absl::Status Rpc::Outcome() {
  state_->finished = true;
  if (state_->status.ok()) return absl::OkStatus();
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
  // gRPC's own deadline would wait for a write that the socket has not taken.
  const auto interval = absl::ToChronoMilliseconds(kCheckInterval);
  while (!state.Wait(call_.interruptible() ? Clock::now() + interval : Clock::time_point::max())) {
    RETURN_IF_ERROR(call_.Check());
  }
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
  const std::stop_callback cancel(call_.stop, [&context] { context.TryCancel(); });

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
  while (state.Wait()) {
    if (!state.read.pending) {
      if (!state.read.ok) break;
      grpc::ByteBuffer message;
      message.Swap(&state.incoming);
      state.stream->Read(&state.incoming, State::Start(state.read));
      RETURN_IF_ERROR(reply.Take(message));
      RETURN_IF_ERROR(receive());
    }
    RETURN_IF_ERROR(send());
  }
  state.stream->Finish(&state.status, State::Start(state.finish));
  while (state.finish.pending) state.Wait();
  return Outcome();
}

}  // namespace quantwire::internal
