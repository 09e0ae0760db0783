// ConvertMany.

#include <algorithm>
#include <span>

#include "client/cpp/src/remote/download.h"
#include "client/cpp/src/remote/remote.h"
#include "client/cpp/src/remote/rpc.h"

namespace quantwire::internal {
namespace {

// The most bytes, and the most elements, of a tensor that shares a message.
constexpr int64_t kSmall = 1 << 16;
// With a scale and a zero point for each element, and a report for each tensor, the reply fits.
constexpr double kElementsPerMessage = 1 << 18;
constexpr size_t kTensorsPerMessage = 1 << 10;
constexpr int64_t kBytesPerMessage = 2 << 20;

// About what the tensor takes in a request.
int64_t RequestSize(const Item& item) {
  int64_t size = std::ssize(item.x->data) + 128;
  const auto add = [&](int, const auto& source, const auto& target) {
    size += (std::ssize(source) + std::ssize(target)) * kValueSize;
  };
  ForEachArray(add, item.x->encoding, *item.target);
  return size;
}

// The small tensors at the front of `items` that fit in a message of that size.
std::span<const Item> Neighbours(std::span<const Item> items, int64_t bytes_left) {
  double elements_left = kElementsPerMessage;
  size_t count = 0;
  for (const Item& item : items.first(std::min(items.size(), kTensorsPerMessage))) {
    const double elements = ElementsOf(item.x->shape);
    bytes_left -= RequestSize(item);
    elements_left -= elements;
    const bool small = std::ssize(item.x->data) <= kSmall && elements <= kSmall;
    if (!small || bytes_left < 0 || elements_left < 0) break;
    ++count;
  }
  return items.first(count);
}

v1::ConvertManyRequest RequestFor(std::span<const Item> items, bool cast, bool measure_error) {
  v1::ConvertManyRequest request;
  for (const Item& item : items) {
    v1::ConvertRequest& tensor = *request.add_tensors();
    v1::ConvertHeader& header = *tensor.mutable_header();
    Assign(header.mutable_shape(), item.x->shape);
    *header.mutable_source() = ToProto(Canonical(item.x->encoding));
    *header.mutable_target() = ToProto(Canonical(*item.target));
    header.set_cast(cast);
    header.set_measure_error(measure_error);
    tensor.mutable_data()->append(reinterpret_cast<const char*>(item.x->data.data()),
                                  item.x->data.size());
  }
  return request;
}

absl::StatusOr<std::vector<Tensor>> ResultsOf(std::span<const Item> items,
                                              const v1::ConvertManyResponse& reply) {
  if (reply.results_size() != std::ssize(items)) {
    return absl::DataLossError("the server's reply does not have a result for each tensor");
  }
  const TensorSink no_sink;
  std::vector<Tensor> results;
  results.reserve(items.size());
  for (const v1::ConvertResponse& message : reply.results()) {
    const Item& item = items[results.size()];
    Delivery result(no_sink, std::nullopt, std::ssize(item.x->data));
    Download download(result, nullptr);
    RETURN_IF_ERROR(download.Receive(message, {std::as_bytes(std::span(message.data()))}));
    RETURN_IF_ERROR(download.End());
    results.push_back(std::move(result).Take(*item.target));
  }
  return results;
}

}  // namespace

absl::StatusOr<Together> Remote::ConvertTogether(std::span<const Item> items, bool cast,
                                                 bool measure_error, Call& call) {
  Together together;
  if (connection_->lane() == Lane::kShared || Neighbours(items, kBytesPerMessage).size() < 2) {
    return together;
  }
  RETURN_IF_ERROR(connection_->Retry(call, [&](Replica& replica) -> absl::Status {
    ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
    const std::span<const Item> neighbours =
        Neighbours(items, std::min(kBytesPerMessage, capabilities->limits.max_message_size / 2));
    together.alone = std::max<size_t>(neighbours.size(), 1);
    if (together.alone == 1) return absl::OkStatus();
    v1::ConvertManyResponse reply;
    const absl::Status status = Rpc(replica, call)
                                    .Unary("/quantwire.v1.Quantizer/ConvertMany",
                                           RequestFor(neighbours, cast, measure_error), reply);
    if (absl::IsResourceExhausted(status)) replica.ForgetCapabilities();
    // Alone, each tensor gets its own error, or its way round a limit or an older server.
    if (absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status) ||
        absl::IsUnimplemented(status)) {
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(status);
    together.alone = 0;
    ASSIGN_OR_RETURN(together.results, ResultsOf(neighbours, reply));
    return absl::OkStatus();
  }));
  return together;
}

}  // namespace quantwire::internal
