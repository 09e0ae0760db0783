#include "client/cpp/src/rpc.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

using Clock = std::chrono::system_clock;

// How long an ended call waits for a write that the socket has not taken.
constexpr std::chrono::milliseconds kWriteGrace(50);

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
  std::string head = message.SerializeAsString();
  if (data.size() > 0) {
    using google::protobuf::io::CodedOutputStream;
    constexpr uint32_t kLengthDelimited = 2;
    uint8_t prefix[16];
    uint8_t* end = CodedOutputStream::WriteTagToArray(data_field << 3 | kLengthDelimited, prefix);
    head.append(prefix, CodedOutputStream::WriteVarint64ToArray(data.size(), end));
  }
  const grpc::Slice slices[] = {grpc::Slice(head), data};
  return {grpc::ByteBuffer(slices, data.size() > 0 ? 2 : 1), last};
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
    context.reset();
    while (lent > 0) Wait(Clock::now() + std::chrono::milliseconds(1));
    queue.Shutdown();
    while (Wait()) continue;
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
    if (queue.AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return false;
    *static_cast<Operation*>(tag) = {.pending = false, .ok = ok};
    return true;
  }

  std::shared_ptr<grpc::Channel> channel;
  grpc::CompletionQueue queue;
  std::optional<grpc::ClientContext> context{std::in_place};
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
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

absl::Status Rpc::Run(const char* method,
                      const std::function<absl::StatusOr<std::optional<Request>>()>& next,
                      google::protobuf::Message& reply,
                      const std::function<absl::Status()>& receive) {
  RETURN_IF_ERROR(call_.Check());
  State& state = *state_;
  grpc::ClientContext& context = *state.context;
  if (call_.deadline != absl::InfiniteFuture()) {
    context.set_deadline(absl::ToChronoTime(call_.deadline));
  }
  if (!call_.authorization.empty()) context.AddMetadata("authorization", call_.authorization);
  // The headers then share a packet with the first request, and StartCall has no event.
  context.set_initial_metadata_corked(true);
  state.stream = grpc::GenericStub(state.channel).PrepareCall(&context, method, &state.queue);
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
      if (!grpc::SerializationTraits<google::protobuf::Message>::Deserialize(&message, &reply)
               .ok()) {
        return absl::InternalError("a reply from the server does not parse");
      }
      RETURN_IF_ERROR(receive());
    }
    RETURN_IF_ERROR(send());
  }
  state.stream->Finish(&state.status, State::Start(state.finish));
  while (state.finish.pending) state.Wait();
  state.finished = true;
  if (state.status.ok()) return absl::OkStatus();
  RETURN_IF_ERROR(call_.Check());
  return FromGrpc(state.status, context);
}

absl::Status Unary(const std::shared_ptr<grpc::Channel>& channel, const Call& call,
                   const char* method, const google::protobuf::Message& request,
                   google::protobuf::Message& reply) {
  bool answered = false;
  const auto receive = [&] {
    answered = true;
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(Rpc(channel, call)
                      .Run(method, [&] { return std::optional(Frame(request)); }, reply, receive));
  return answered ? absl::OkStatus() : absl::InternalError("the server sent no reply");
}

}  // namespace quantwire::internal
