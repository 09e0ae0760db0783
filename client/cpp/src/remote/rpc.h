// One RPC of any kind, driven by the calling thread, which reads while it writes.

#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/channel.h>
#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/src/call.h"
#include "client/cpp/src/remote/replica.h"
#include "common/wire.h"
#include "quantwire/tensor.h"

namespace quantwire::internal {

struct Request {
  grpc::ByteBuffer bytes;
  bool last = true;
};

// `message`, with `data` as the bytes field numbered `data_field`. The data is not copied.
Request Frame(const google::protobuf::Message& message, bool last = true, int data_field = 0,
              const grpc::Slice& data = {});

// Where replies are parsed to. The bytes field numbered `data_field`, if any, is not copied.
class Reply {
 public:
  explicit Reply(google::protobuf::Message& message, int data_field = 0)
      : message_(message), data_field_(data_field) {}

  absl::Status Take(const grpc::ByteBuffer& bytes);
  // Valid until the next Take.
  const wire::Pieces& data() const { return data_; }

 private:
  google::protobuf::Message& message_;
  const int data_field_;
  std::vector<grpc::Slice> slices_;
  wire::Pieces data_;
};

class Rpc {
 public:
  Rpc(Replica& replica, const Call& call) : Rpc(replica, replica.channel(), call) {}
  Rpc(const Rpc&) = delete;
  Rpc& operator=(const Rpc&) = delete;
  ~Rpc();

  // The caller's memory as a slice, which gRPC has let go of by the time this is destroyed.
  grpc::Slice Lend(Bytes bytes);

  // Call one of these, once.
  absl::Status Unary(const char* method, const Request& request, Reply& reply);
  absl::Status Unary(const char* method, const google::protobuf::Message& request,
                     google::protobuf::Message& reply) {
    Reply parsed(reply);
    return Unary(method, Frame(request), parsed);
  }
  // OK if the standard health service says that the server is serving.
  absl::Status Health();
  // Sends what `next` gives, up to the last request, and calls `receive` for each message parsed
  // into `reply`. After the first time, `next` may give nothing to wait for another reply.
  absl::Status Stream(const char* method,
                      const std::function<absl::StatusOr<std::optional<Request>>()>& next,
                      Reply& reply, const std::function<absl::Status()>& receive);

 private:
  class State;

  Rpc(Replica& replica, std::shared_ptr<grpc::Channel> channel, const Call& call);

  absl::Status Prepare();
  // Waits for an operation to end, while the call may go on and the server is there.
  absl::Status Await();
  absl::Status Outcome();

  Replica& replica_;
  const Call& call_;
  std::unique_ptr<State> state_;
};

}  // namespace quantwire::internal
