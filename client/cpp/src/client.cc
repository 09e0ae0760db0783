#include "quantwire/client.h"

#include <google/protobuf/empty.pb.h>
#include <google/protobuf/wrappers.pb.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/operations.h"
#include "client/cpp/src/rpc.h"
#include "common/status_macros.h"

namespace quantwire {
namespace {

using internal::Call;
using internal::Connection;
using internal::Input;
using internal::Replica;

absl::StatusOr<Tensor> ConvertInMemory(Connection& connection, const Tensor& tensor,
                                       const Encoding& target, bool cast,
                                       const ConvertOptions& options) {
  const Input input(tensor, options.begin, options.size);
  return internal::Convert(connection, {input, target, nullptr, cast, {}, options});
}

template <class Tensor>
absl::StatusOr<quantwire::Tensor> ConvertToSink(Connection& connection, const Tensor& tensor,
                                                const Target& target, const TensorSink& sink,
                                                const ConvertOptions& options) {
  const Input input(tensor, options.begin, options.size);
  return internal::Convert(
      connection, {input, target.encoding, &target.parameters, target.cast, sink, options});
}

template <class Tensor>
absl::StatusOr<Statistics> ObserveGroups(Connection& connection, const Tensor& tensor,
                                         const ObserveOptions& options) {
  Call call(options);
  return internal::Observe(connection, Input(tensor, options.begin, options.size),
                           {.axis = options.axis,
                            .block_size = options.block_size,
                            .block_shape = options.block_shape,
                            .range_only = options.range_only},
                           call);
}

}  // namespace

Client::Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

absl::StatusOr<Client> Client::Connect(const std::string& address, const ClientOptions& options) {
  ASSIGN_OR_RETURN(auto connection, Connection::Create(address, options));
  return Client(std::move(connection));
}

absl::StatusOr<Tensor> Client::Quantize(const Tensor& x, const Encoding& target,
                                        const ConvertOptions& options) const {
  return ConvertInMemory(*connection_, x, target, /*cast=*/false, options);
}

absl::StatusOr<Tensor> Client::Dequantize(const Tensor& q, const std::string& dtype,
                                          const ConvertOptions& options) const {
  return ConvertInMemory(*connection_, q, {.dtype = dtype}, /*cast=*/true, options);
}

absl::StatusOr<Tensor> Client::Requantize(const Tensor& q, const Encoding& target,
                                          const ConvertOptions& options) const {
  return ConvertInMemory(*connection_, q, target, /*cast=*/false, options);
}

absl::StatusOr<Tensor> Client::Cast(const Tensor& x, const Encoding& target,
                                    const ConvertOptions& options) const {
  return ConvertInMemory(*connection_, x, target, /*cast=*/true, options);
}

absl::StatusOr<Tensor> Client::Convert(const TensorSource& input, const Target& target,
                                       const TensorSink& sink,
                                       const ConvertOptions& options) const {
  return ConvertToSink(*connection_, input, target, sink, options);
}

absl::StatusOr<Tensor> Client::Convert(const Tensor& input, const Target& target,
                                       const TensorSink& sink,
                                       const ConvertOptions& options) const {
  return ConvertToSink(*connection_, input, target, sink, options);
}

absl::StatusOr<Statistics> Client::Observe(const Tensor& x, const ObserveOptions& options) const {
  return ObserveGroups(*connection_, x, options);
}

absl::StatusOr<Statistics> Client::Observe(const TensorSource& input,
                                           const ObserveOptions& options) const {
  return ObserveGroups(*connection_, input, options);
}

absl::StatusOr<Encoding> Client::Calibrate(const Statistics& statistics, const Encoding& target,
                                           const CalibrateOptions& options) const {
  Call call(options);
  return internal::Calibrate(*connection_, statistics, target, options, /*source=*/nullptr, call);
}

absl::StatusOr<Buffer> Client::Empty(int64_t size, const CallOptions& options) const {
  if (size < 0) {
    return absl::InvalidArgumentError(absl::StrCat("size is ", size, ", but must be 0 or more"));
  }
  const Lane lane = connection_->lane();
  if (lane == Lane::kStream || size == 0) return internal::Allocate(size);
  Call call(options);
  std::shared_ptr<internal::Region> region;
  RETURN_IF_ERROR(connection_->Retry(call, [&](Replica& replica) -> absl::Status {
    ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
    const absl::Status status = [&]() -> absl::Status {
      RETURN_IF_ERROR(replica.CheckSharedLane(*capabilities));
      ASSIGN_OR_RETURN(region, replica.CreateRegion(size, call));
      return absl::OkStatus();
    }();
    return lane == Lane::kShared ? status : call.Check();
  }));
  if (!region) return internal::Allocate(size);
  return Buffer{.data = region->bytes(), .owner = region, .shared = true};
}

absl::StatusOr<Capabilities> Client::GetCapabilities(const CallOptions& options) const {
  Call call(options);
  std::shared_ptr<const Capabilities> capabilities;
  RETURN_IF_ERROR(connection_->Retry(call, [&](Replica& replica) -> absl::Status {
    replica.ForgetCapabilities();
    ASSIGN_OR_RETURN(capabilities, replica.GetCapabilities(call));
    return absl::OkStatus();
  }));
  return *capabilities;
}

absl::Status Client::Health(const CallOptions& options) const {
  Call call(options);
  return connection_->Retry(call, [&](Replica& replica) -> absl::Status {
    // These have the wire form of grpc.health.v1's messages. Linking those themselves would clash
    // with a program that has its own copy.
    constexpr int kServing = 1;
    google::protobuf::Int32Value reply;
    RETURN_IF_ERROR(internal::Rpc(replica.channel(), call)
                        .Unary("/grpc.health.v1.Health/Check", google::protobuf::Empty(), reply));
    if (reply.value() == kServing) return absl::OkStatus();
    return internal::Remote(absl::UnavailableError("the server is not serving"));
  });
}

}  // namespace quantwire
