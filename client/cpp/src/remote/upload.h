// Puts the pieces of one tensor into requests, on either lane.

#pragma once

#include <optional>
#include <type_traits>

#include "client/cpp/src/cutter.h"
#include "client/cpp/src/remote/messages.h"
#include "client/cpp/src/remote/rpc.h"
#include "client/cpp/src/remote/shared_lane.h"
#include "common/status_macros.h"

namespace quantwire::internal {

class Upload {
 public:
  // `shared` is null on the stream lane.
  Upload(const Input& input, const Capabilities::Limits& limits, SharedLane* shared, Rpc& rpc,
         Call& call)
      : input_(input), cutter_(input, limits, call), shared_(shared), rpc_(rpc), call_(call) {}

  // Fills in the tensor of an ObserveHeader, or of a ConvertHeader with its `target`.
  template <class Header>
  absl::Status Describe(Header& header, const Side* target = nullptr) {
    Assign(header.mutable_shape(), input_.shape);
    Assign(header.mutable_begin(), input_.begin);
    Assign(header.mutable_size(), input_.size);
    ASSIGN_OR_RETURN(Encoding encoding, cutter_.DescribeSource());
    *header.mutable_source() = ToProto(encoding);
    if constexpr (std::is_same_v<Header, v1::ConvertHeader>) {
      ASSIGN_OR_RETURN(encoding, cutter_.DescribeTarget(*target));
      *header.mutable_target() = ToProto(encoding);
    }
    Assign(header.mutable_streamed(), cutter_.streamed());
    if (input_.normalized()) {
      *header.mutable_normalization() = ToProto(input_.normalization);
      // A server that would ignore the field refuses its name here.
      header.add_streamed("normalization");
    }
    return absl::OkStatus();
  }

  // For a header that is too large to share a request.
  void SendHeaderAlone() { header_alone_ = true; }

  // Whether the first request is also the last, and holds the data itself.
  bool self_contained() const {
    return shared_ == nullptr && !header_alone_ && cutter_.streamed().empty() &&
           input_.data.size() <= cutter_.message_size();
  }

  // Adds the next piece to `message`, a ConvertRequest or an ObserveRequest, and leaves it empty.
  // Gives nothing while the ring is full.
  template <class Message>
  absl::StatusOr<std::optional<Request>> Next(Message& message) {
    if (std::exchange(header_alone_, false)) {
      Request request = Frame(message, /*last=*/false, Message::kDataFieldNumber, {});
      message.Clear();
      return request;
    }
    if (shared_ != nullptr && shared_->full()) return std::nullopt;
    ASSIGN_OR_RETURN(const Cutter::Piece piece,
                     cutter_.Next(shared_ ? shared_->piece_size() : cutter_.message_size()));
    grpc::Slice data;
    std::optional<v1::SharedSpan> shared_output;
    if (piece.size > 0 && shared_ != nullptr) {
      RETURN_IF_ERROR(shared_->Stage(input_.data, piece.offset, piece.size, call_,
                                     *message.mutable_shared_data(), shared_output));
    } else if (piece.size > 0) {
      ASSIGN_OR_RETURN(data, Read(piece));
    }
    const kernels::Parameters none;
    if (piece.source != none) *message.mutable_source_parameters() = ToProto(piece.source);
    if constexpr (std::is_same_v<Message, v1::ConvertRequest>) {
      if (piece.target != none) *message.mutable_target_parameters() = ToProto(piece.target);
      if (shared_output) *message.mutable_shared_output() = *std::move(shared_output);
    }
    Request request = Frame(message, cutter_.done(), Message::kDataFieldNumber, data);
    message.Clear();
    return request;
  }

 private:
  absl::StatusOr<grpc::Slice> Read(const Cutter::Piece& piece) {
    const Bytes memory = input_.data.memory();
    if (!memory.empty()) return rpc_.Lend(memory.subspan(piece.offset, piece.size));
    grpc::Slice slice(piece.size);
    const std::span into(const_cast<uint8_t*>(slice.begin()), piece.size);
    RETURN_IF_ERROR(input_.data.Read(piece.offset, std::as_writable_bytes(into), call_));
    return slice;
  }

  const Input& input_;
  Cutter cutter_;
  SharedLane* shared_;
  Rpc& rpc_;
  Call& call_;
  bool header_alone_ = false;
};

}  // namespace quantwire::internal
