// Cuts one tensor into requests within the server's limits: its data, and ahead of that the
// parameter arrays that are too long for the header.

#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include "client/cpp/src/job.h"
#include "client/cpp/src/rpc.h"
#include "client/cpp/src/shared_lane.h"
#include "common/status_macros.h"

namespace quantwire::internal {

class Upload {
 public:
  // `shared` is null on the stream lane.
  Upload(const Input& input, const Capabilities::Limits& limits, SharedLane* shared, Rpc& rpc,
         Call& call);

  // Fills in what a ConvertHeader and an ObserveHeader have in common.
  template <class Header>
  absl::Status Describe(Header& header) {
    Assign(header.mutable_shape(), input_.shape);
    Assign(header.mutable_begin(), input_.begin);
    Assign(header.mutable_size(), input_.size);
    return AddSide(input_.source, false, *header.mutable_source(), *header.mutable_streamed());
  }

  absl::Status DescribeTarget(const Side& target, v1::ConvertHeader& header) {
    return AddSide(target, true, *header.mutable_target(), *header.mutable_streamed());
  }

  // Whether the first request is also the last, and holds the data itself.
  bool self_contained() const;

  // Adds the next piece to `message`, a ConvertRequest or an ObserveRequest, and leaves it empty.
  // Gives nothing while the ring is full.
  template <class Message>
  absl::StatusOr<std::optional<Request>> Next(Message& message) {
    if (shared_ != nullptr && shared_->full()) return std::nullopt;
    ASSIGN_OR_RETURN(Piece piece, Cut());
    if (piece.source) *message.mutable_source_parameters() = *std::move(piece.source);
    if (piece.shared_data) *message.mutable_shared_data() = *std::move(piece.shared_data);
    if constexpr (std::is_same_v<Message, v1::ConvertRequest>) {
      if (piece.target) *message.mutable_target_parameters() = *std::move(piece.target);
      if (piece.shared_output) *message.mutable_shared_output() = *std::move(piece.shared_output);
    }
    Request request = Frame(message, Done(), Message::kDataFieldNumber, piece.data);
    message.Clear();
    return request;
  }

 private:
  struct Piece {
    std::optional<v1::Parameters> source, target;
    std::optional<v1::SharedSpan> shared_data, shared_output;
    grpc::Slice data;
  };

  struct StreamedArray {
    const Feed* feed;
    bool of_target;
    int index;
    int64_t count;
    int64_t sent = 0;
  };

  absl::Status AddSide(const Side& side, bool of_target, v1::Encoding& encoding,
                       google::protobuf::RepeatedPtrField<std::string>& streamed);
  bool ArraysSent() const;
  bool Done() const { return ArraysSent() && offset_ >= input_.data.size(); }
  // The values of `array` that must have been sent before the data up to `end`.
  int64_t Due(const StreamedArray& array, int64_t end) const;
  absl::StatusOr<Piece> Cut();

  const Input& input_;
  const Capabilities::Limits& limits_;
  SharedLane* shared_;
  Rpc& rpc_;
  Call& call_;
  // The most bytes of data or parameters inside one message.
  const int64_t message_size_;
  const double elements_per_byte_;
  std::vector<StreamedArray> arrays_;
  int64_t offset_ = 0;
};

}  // namespace quantwire::internal
