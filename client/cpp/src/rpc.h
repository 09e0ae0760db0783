// One RPC of any kind, driven by the calling thread, which reads while it writes.

#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/channel.h>
#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/src/call.h"
#include "quantwire/tensor.h"

namespace quantwire::internal {

struct Request {
  grpc::ByteBuffer bytes;
  bool last = true;
};

// `message`, with `data` as the bytes field numbered `data_field`. The data is not copied.
Request Frame(const google::protobuf::Message& message, bool last = true, int data_field = 0,
              const grpc::Slice& data = {});

class Rpc {
 public:
  Rpc(const std::shared_ptr<grpc::Channel>& channel, const Call& call);
  Rpc(const Rpc&) = delete;
  Rpc& operator=(const Rpc&) = delete;
  ~Rpc();

  // The caller's memory as a slice, which gRPC has let go of by the time this is destroyed.
  grpc::Slice Lend(Bytes bytes);

  // Sends what `next` gives, up to the last request, and calls `receive` for each message parsed
  // into `reply`. After the first time, `next` may give nothing to wait for another reply.
  absl::Status Run(const char* method,
                   const std::function<absl::StatusOr<std::optional<Request>>()>& next,
                   google::protobuf::Message& reply, const std::function<absl::Status()>& receive);

 private:
  class State;

  const Call& call_;
  std::unique_ptr<State> state_;
};

absl::Status Unary(const std::shared_ptr<grpc::Channel>& channel, const Call& call,
                   const char* method, const google::protobuf::Message& request,
                   google::protobuf::Message& reply);

}  // namespace quantwire::internal
