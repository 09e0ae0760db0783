// What Convert and Observe have in common: a run of tensors, each a header and then its bytes, on
// either lane, with memory set aside for the one in progress.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/status_macros.h"
#include "quantwire/kernels/encoding.h"
#include "server/core/state.h"
#include "server/rpc/session.h"
#include "server/rpc/translate.h"

namespace quantwire::server {

class TensorSession : public Session {
 public:
  bool busy() const final { return busy_; }
  void Rest() final;
  bool bulk() const final { return mid_tensor() && bulk_; }
  bool mid_tensor() const final { return metrics_ != nullptr; }
  std::optional<int64_t> tensor_index() const final { return index_; }

 protected:
  // The size of request that a tensor's memory is set aside for. A larger one needs more, which may
  // be refused.
  static constexpr int64_t kUsualPiece = 4 * kMiB;
  // The most groups in one reply.
  static constexpr int64_t kGroupsPerReply = 128 * kKiB;

  // What a reply's groups or bins take. Each is two numbers, which are held as the kernels hand
  // them over, in the message, serialized, and in the reply that is being sent.
  static int64_t GroupMemory(double groups, int64_t most_in_a_reply = kGroupsPerReply) {
    return static_cast<int64_t>(std::min(groups, static_cast<double>(most_in_a_reply))) * 4 * 8;
  }

  explicit TensorSession(State& state) : state_(state), memory_(state.memory) {}

  // Parses a ConvertRequest or ObserveRequest, and makes its bytes the input.
  template <class Request>
  absl::Status Receive(const Pieces& message, Request& request) {
    RETURN_IF_ERROR(ParseAroundData(message, Request::kDataFieldNumber, request));
    if (request.has_shared_data()) RETURN_IF_ERROR(UseSharedInput(Read(request.shared_data())));
    if (!request.has_header()) return absl::OkStatus();
    RETURN_IF_ERROR(Close());
    return CheckNotDraining();
  }

  struct Needs {
    int64_t input_size = 0;
    int64_t output_size = 0;
    // As Converter::cost.
    int64_t cost = 1;
    int64_t reply_memory = 0;
    int64_t kernel_memory = 0;
  };

  // What is set aside for such a tensor.
  static int64_t MemoryFor(const Needs& needs);
  absl::Status BeginTensor(const Needs& needs, const TensorMetrics& metrics);

  // Ends Accept. `input_left` is what the tensor still expects.
  absl::Status BeginRequest(int64_t input_left);

  // The error for a request that has `field` while no tensor is open.
  absl::Status NoTensorError(const char* field) const;

  // Whether the request holds `size` bytes, side by side in memory.
  bool InOnePiece(int64_t size) const;

  // Must be held while `input()` is used.
  absl::StatusOr<Regions::Loan> BorrowInput();

  // The front of what is left of the request's bytes; empty once they are all consumed.
  kernels::Bytes input() const {
    return next_ < pieces_.size() ? pieces_[next_] : kernels::Bytes();
  }
  int64_t input_size() const { return input_size_; }
  const std::optional<Span>& shared_input() const { return shared_; }
  void Consume(size_t size);

  // Marks the request as dealt with. Returns whether its shared span may now be reused.
  bool EndRequest();
  void EndTensor();

  State& state() const { return state_; }
  const TensorMetrics& metrics() const { return *metrics_; }

 private:
  absl::Status ParseAroundData(const Pieces& message, int data_field,
                               google::protobuf::Message& request);
  absl::Status UseSharedInput(Span span);
  absl::Status CheckNotDraining() const;

  State& state_;
  Quota::Share memory_;
  int64_t index_ = 0;

  // Of the tensor in progress.
  const TensorMetrics* metrics_ = nullptr;
  bool bulk_ = false;
  int64_t tensor_memory_ = 0;
  int64_t usual_request_memory_ = 0;

  // Of the request in progress.
  bool busy_ = false;
  int64_t request_memory_ = 0;
  Pieces pieces_;
  size_t next_ = 0;
  int64_t input_size_ = 0;
  std::optional<Span> shared_;
};

}  // namespace quantwire::server
