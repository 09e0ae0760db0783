#include <algorithm>
#include <functional>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/download.h"
#include "client/cpp/src/operations.h"
#include "client/cpp/src/upload.h"

namespace quantwire::internal {
namespace {

// With a scale and a zero point for each, this many elements still fit in one reply.
constexpr double kMaxUnaryElements = 1 << 17;

// 1 for a type that the server will refuse.
double BytesPerElement(const Capabilities& capabilities, const std::string& dtype) {
  for (const Capabilities::Type& type : capabilities.types) {
    if (type.name == dtype) return static_cast<double>(type.unit_bytes) / type.unit_elements;
  }
  return 1;
}

bool Overlap(Bytes a, Bytes b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

absl::Status ConvertOnce(Lane lane, Replica& replica, const Conversion& conversion,
                         const Side& target, Download& download, Call& call) {
  const Input& input = conversion.input;
  ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
  const SharedLane::Output output{
      .memory = conversion.options.out.value_or(MutableBytes()),
      .growth = BytesPerElement(*capabilities, target.outline.dtype()) /
                BytesPerElement(*capabilities, input.source.outline.dtype())};
  // Declared before the RPC, which must be cancelled before the lane waits for the server to stop.
  ASSIGN_OR_RETURN(const auto shared,
                   SharedLane::Open(lane, replica, *capabilities, input.data, output, call));
  Rpc rpc(replica.channel(), call);
  Upload upload(input, capabilities->limits, shared.get(), rpc, call);

  v1::ConvertRequest request;
  v1::ConvertHeader& header = *request.mutable_header();
  RETURN_IF_ERROR(upload.Describe(header));
  RETURN_IF_ERROR(upload.DescribeTarget(target, header));
  header.set_cast(conversion.cast);
  header.set_measure_error(conversion.options.measure_error);

  download.Restart();
  v1::ConvertResponse message;
  Reply reply(message, v1::ConvertResponse::kDataFieldNumber);
  const auto next = [&] { return upload.Next(request); };
  const auto receive = [&] { return download.Receive(message, reply.data(), shared.get()); };
  if (upload.self_contained() && input.Count() <= kMaxUnaryElements) {
    ASSIGN_OR_RETURN(const std::optional<Request> whole, next());
    RETURN_IF_ERROR(rpc.Unary("/quantwire.v1.Quantizer/Convert", *whole, reply));
    RETURN_IF_ERROR(receive());
  } else {
    RETURN_IF_ERROR(rpc.Stream("/quantwire.v1.Quantizer/ConvertStream", next, reply, receive));
  }
  RETURN_IF_ERROR(download.CheckWhole());
  if (shared) shared->Succeed();
  return absl::OkStatus();
}

// The parameters that the server would have computed, had the groups fitted in its memory.
absl::StatusOr<Encoding> ComputeParameters(Connection& connection, const Conversion& conversion,
                                           Call& call) {
  const Encoding& target = conversion.target;
  Statistics groups{.axis = target.axis,
                    .block_size = target.block_size,
                    .block_shape = target.block_shape,
                    .range_only = true};
  ASSIGN_OR_RETURN(const Statistics statistics,
                   Observe(connection, conversion.input, std::move(groups), call));
  return Calibrate(connection, statistics, target, {}, &conversion.input.source.outline, call);
}

bool CanReadTwice(const Input& input) {
  const auto& arrays = input.source.arrays;
  return !input.data.once() && std::none_of(arrays.begin(), arrays.end(), std::mem_fn(&Feed::once));
}

}  // namespace

absl::StatusOr<Tensor> Convert(Connection& connection, const Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  if (options.out && Overlap(*options.out, conversion.input.data.memory())) {
    return absl::InvalidArgumentError("out overlaps the input");
  }
  Call call(options);
  Download download(conversion);
  const auto convert = [&](const Side& target) {
    return connection.Retry(call, [&](Replica& replica) {
      return ConvertOnce(connection.lane(), replica, conversion, target, download, call);
    });
  };

  absl::Status status = convert(Side(conversion.target, conversion.target_streams));
  if (status.ok()) return std::move(download).Take();
  if (!RefusedBy(status, "max_group_span")) return status;
  if (!CanReadTwice(conversion.input)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the source can be read only once, so the scales must be given: ", status.message()));
  }
  ASSIGN_OR_RETURN(const Encoding calibrated, ComputeParameters(connection, conversion, call));
  RETURN_IF_ERROR(convert(Side(calibrated)));
  return std::move(download).Take(calibrated);
}

}  // namespace quantwire::internal
