// Convert and ConvertStream.

#include "absl/strings/str_cat.h"
#include "client/cpp/src/remote/download.h"
#include "client/cpp/src/remote/remote.h"
#include "client/cpp/src/remote/upload.h"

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

absl::Status ConvertOnce(Lane lane, Replica& replica, const Conversion& conversion,
                         Delivery& result, Call& call) {
  const Input& input = conversion.input;
  ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
  const SharedLane::Output output{
      .memory = conversion.options.out.value_or(MutableBytes()),
      .growth = BytesPerElement(*capabilities, conversion.target.outline.dtype) /
                BytesPerElement(*capabilities, input.source.outline.dtype)};
  // Declared before the RPC, which must be cancelled before the lane waits for the server to stop.
  ASSIGN_OR_RETURN(const auto shared,
                   SharedLane::Open(lane, replica, *capabilities, input.data, output, call));
  Rpc rpc(replica, call);
  Upload upload(input, capabilities->limits, shared.get(), rpc, call);

  v1::ConvertRequest request;
  v1::ConvertHeader& header = *request.mutable_header();
  RETURN_IF_ERROR(upload.Describe(header, &conversion.target));
  header.set_cast(conversion.cast);
  header.set_measure_error(conversion.options.measure_error);
  if (const std::vector<float>& importance = conversion.options.importance; !importance.empty()) {
    const int64_t room = capabilities->limits.max_message_size / 2 / kValueSize;
    if (std::ssize(importance) > room) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "importance has ", importance.size(), " values, but max_message_size leaves room for ",
          room, "; convert fewer experts at a time"));
    }
    if (std::ssize(importance) > room / 4) upload.SendHeaderAlone();
    Assign(header.mutable_importance(), importance);
    // A server that would ignore the field refuses its name here.
    header.add_streamed("importance");
  }

  Download download(result, shared.get());
  v1::ConvertResponse message;
  Reply reply(message, v1::ConvertResponse::kDataFieldNumber);
  const auto next = [&] { return upload.Next(request); };
  const auto receive = [&] { return download.Receive(message, reply.data()); };
  if (upload.self_contained() && input.Count() <= kMaxUnaryElements) {
    ASSIGN_OR_RETURN(const std::optional<Request> whole, next());
    RETURN_IF_ERROR(rpc.Unary("/quantwire.v1.Quantizer/Convert", *whole, reply));
    RETURN_IF_ERROR(receive());
  } else {
    RETURN_IF_ERROR(rpc.Stream("/quantwire.v1.Quantizer/ConvertStream", next, reply, receive));
  }
  return download.End();
}

}  // namespace

absl::Status Remote::Convert(const Conversion& conversion, Delivery& result, Call& call) {
  const auto whole = [&](Lane lane, const Conversion& tensor, Delivery& to, Call& its_call) {
    return connection_->Retry(its_call, [&](Replica& replica) {
      return ConvertOnce(lane, replica, tensor, to, its_call);
    });
  };
  const Lane lane = connection_->lane();
  const std::optional<Spread> spread =
      connection_->may_be_several() ? Spread::Of(conversion) : std::nullopt;
  if (!spread) return whole(lane, conversion, result, call);
  // The wire is far quicker than this work, and each part on the shared lane would hold a ring.
  const Lane lane_of_parts = lane == Lane::kAuto ? Lane::kStream : lane;
  return spread->Run(
      std::bind_front(whole, lane_of_parts), [&] { return connection_->ServerCount(); }, parts_,
      result, call);
}

}  // namespace quantwire::internal
