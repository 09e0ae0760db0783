// Observe.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "quantwire/kernels/observer.h"
#include "quantwire/v1/quantizer.pb.h"
#include "server/rpc/methods.h"
#include "server/rpc/tensor_session.h"

namespace quantwire::server {
namespace {

double MostGroupsAndBins(const v1::ObserveHeader& header) {
  double elements = 1;
  for (int64_t length : header.shape()) elements *= static_cast<double>(length);
  const bool one_group =
      !header.has_axis() && header.block_shape().empty() && !header.has_block_size();
  return one_group && header.range_only() ? 1 : elements;
}

class ObserveSession : public TensorSession {
 public:
  explicit ObserveSession(State& state) : TensorSession(state) {}

  absl::Status Accept(const Pieces& message) override {
    v1::ObserveRequest request;
    RETURN_IF_ERROR(Receive(message, request));
    if (request.has_header()) RETURN_IF_ERROR(Open(request.header()));
    if (!observer_) {
      if (shared_input()) return NoTensorError("shared_data");
      if (input_size() > 0) return NoTensorError("data");
      if (request.has_source_parameters()) return NoTensorError("source_parameters");
      return absl::OkStatus();
    }
    if (request.has_source_parameters()) {
      RETURN_IF_ERROR(observer_->PushParameters(ReadParameters(request.source_parameters())));
    }
    return BeginRequest(observer_->input_left());
  }

  absl::StatusOr<std::optional<Reply>> Advance() override {
    ASSIGN_OR_RETURN(const Regions::Loan loan, BorrowInput());
    v1::ObserveResponse reply;
    for (const Turn turn; !TakeStatistics(reply);) {
      if (input_size() == 0) {
        reply.set_released(EndRequest());
        if (observer_->input_left() == 0) RETURN_IF_ERROR(Report(*reply.mutable_report()));
        break;
      }
      ASSIGN_OR_RETURN(const size_t consumed, observer_->Step(input()));
      Consume(consumed);
      if (turn.over()) break;
    }
    if (reply.ByteSizeLong() == 0) return std::nullopt;
    return Serialize(reply);
  }

  absl::Status Close() override {
    return observer_ ? observer_->Finish().status() : absl::OkStatus();
  }

 private:
  absl::Status Open(const v1::ObserveHeader& header) {
    ASSIGN_OR_RETURN(kernels::Observation observation, Read(header));
    ASSIGN_OR_RETURN(observer_, kernels::Observer::Create(state().engine, std::move(observation),
                                                          state().config.tensor_limits));
    const int64_t size = observer_->input_left();
    const v1::Encoding& source = header.source();
    return BeginTensor(
        {.input_size = size,
         .reply_memory = GroupMemory(MostGroupsAndBins(header)),
         .kernel_memory = observer_->MemoryBound(size)},
        state().metrics.ForTensor("observe", source.dtype(),
                                  source.profile().empty() ? "onnx" : source.profile()));
  }

  // Moves finished groups and bins into the reply, and returns whether it is full.
  bool TakeStatistics(v1::ObserveResponse& reply) {
    for (;;) {
      const v1::Statistics& held = reply.statistics();
      const int64_t room = kGroupsPerReply - std::max(held.min_size(), held.bins_size());
      if (room == 0) return true;
      const kernels::Statistics taken = observer_->TakeStatistics(room);
      if (taken.empty()) return false;
      Write(taken, *reply.mutable_statistics());
    }
  }

  absl::Status Report(v1::ObserveReport& to) {
    ASSIGN_OR_RETURN(const kernels::ObserveReport report, observer_->Finish());
    Write(report, to);
    metrics().Finished({.count = report.count, .nan_count = report.nan_count});
    observer_.reset();
    EndTensor();
    return absl::OkStatus();
  }

  std::optional<kernels::Observer> observer_;
};

}  // namespace

std::unique_ptr<Session> OpenObserve(State& state) {
  return std::make_unique<ObserveSession>(state);
}

}  // namespace quantwire::server
