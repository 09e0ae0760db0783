// Convert and ConvertStream.

#include "server/rpc/convert.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/convert/internals.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/v1/quantizer.pb.h"
#include "server/rpc/methods.h"
#include "server/rpc/tensor_session.h"

namespace quantwire::server {
namespace {

using kernels::Converter;

// The most output of one turn. On the stream it is small enough to be sent from the cache; in
// shared memory it lets the client use the start of a result while the rest is made.
constexpr int64_t kDataPerTurn = kMiB;
constexpr int64_t kSharedPerTurn = 16 * kMiB;
constexpr auto kMinOutput = static_cast<int64_t>(Converter::kMinOutput);

bool Overlap(const Span& a, const Span& b) {
  return a.token == b.token &&
         std::max(a.offset, b.offset) < std::min(a.offset + a.size, b.offset + b.size);
}

double GroupCount(const kernels::Result& result) {
  double groups = 1;
  for (int64_t length : result.parameter_shape) groups *= static_cast<double>(length);
  return groups;
}

class ConvertSession : public TensorSession {
 public:
  // With `unary`, the one request must hold a whole tensor, and its replies are joined into one.
  // Tidying up is then left to the destructor, which runs once that reply is on its way.
  ConvertSession(State& state, bool unary, std::vector<Uncounted>* uncounted = nullptr)
      : TensorSession(state), unary_(unary), uncounted_(uncounted) {}

  absl::Status Accept(const Pieces& message) override {
    v1::ConvertRequest request;
    RETURN_IF_ERROR(Receive(message, request));
    if (request.has_header()) RETURN_IF_ERROR(Open(request.header()));
    const bool has_parameters = request.has_source_parameters() || request.has_target_parameters();
    if (!converter_) {
      if (input_size() > 0) return NoTensorError(shared_input() ? "shared_data" : "data");
      if (has_parameters) return NoTensorError("a parameter array");
      if (request.has_shared_output()) return NoTensorError("shared_output");
      if (shared_input()) return NoTensorError("shared_data");
      return unary_ ? absl::InvalidArgumentError("header is not set, but a tensor must have one")
                    : absl::OkStatus();
    }
    if (has_parameters) {
      RETURN_IF_ERROR(converter_->PushParameters(ReadParameters(request.source_parameters()),
                                                 ReadParameters(request.target_parameters())));
    }
    if (request.has_shared_output()) {
      output_ = Read(request.shared_output());
      RETURN_IF_ERROR(state().regions.Borrow("shared_output", output_).status());
    }
    RETURN_IF_ERROR(CheckOverlap());
    RETURN_IF_ERROR(BeginRequest(converter_->input_left()));
    return unary_ ? CheckFitsOneCall() : absl::OkStatus();
  }

  absl::StatusOr<std::optional<Reply>> Advance() override {
    if (!parameters_waiting_) RETURN_IF_ERROR(Convert());
    parameters_waiting_ = TakeParameters();
    if (parameters_waiting_) {
      // Data is held back until the parameters that it needs have gone.
      if (!unary_) return Send(0);
      RETURN_IF_ERROR(CheckReplySize(data_size_));
      return std::nullopt;
    }

    if (drained_) {
      reply_.set_released(EndRequest());
      if (converter_->input_left() == 0) RETURN_IF_ERROR(Report());
    }
    const bool sends = drained_ || !unary_;
    if (sends && written_.size > 0)
      Write(std::exchange(written_, {}), *reply_.mutable_shared_data());
    if (unary_) RETURN_IF_ERROR(CheckReplySize(data_size_));
    if (!sends) return std::nullopt;
    return Send(data_size_);
  }

  absl::Status Close() override {
    return converter_ ? converter_->Finish().status() : absl::OkStatus();
  }

 private:
  // max_group_span does not apply to a tensor that has arrived whole.
  absl::StatusOr<Converter> MakeConverter(const v1::ConvertHeader& header) const {
    kernels::Limits limits = state().config.tensor_limits;
    const auto create = [&]() -> absl::StatusOr<Converter> {
      ASSIGN_OR_RETURN(kernels::Conversion conversion, Read(header));
      return Converter::Create(state().engine, std::move(conversion), limits);
    };
    absl::StatusOr<Converter> limited = create();
    if (kernels::LimitName(limited.status()) != "max_group_span") return limited;
    limits.max_group_span = input_size();
    absl::StatusOr<Converter> whole = create();
    return std::move(whole.ok() && whole->input_left() <= input_size() ? whole : limited);
  }

  absl::Status Open(const v1::ConvertHeader& header) {
    ASSIGN_OR_RETURN(converter_, MakeConverter(header));
    const kernels::Result& result = converter_->result();
    Write(result, *reply_.mutable_header());
    output_ = {};
    data_.reset();

    // With tiny groups a turn is cut short, so that their computed parameters do not pile up.
    const double bytes_per_group =
        static_cast<double>(result.byte_count) / std::max(GroupCount(result), 1.0);
    shared_per_turn_ = static_cast<int64_t>(
        std::clamp<double>(bytes_per_group * 2 * kGroupsPerReply, 64 * kKiB, kSharedPerTurn));

    const std::string& quantized_dtype =
        result.operation == "dequantize" ? header.source().dtype() : result.encoding.dtype;
    const v1::Encoding& target = header.target();
    const bool has_scales = target.scale_size() + target.multiplier_size() + target.min_size() > 0;
    // The kernels hold nothing back from a tensor that they get in one piece.
    const int64_t size = converter_->input_left();
    const Needs needs{
        .input_size = size,
        .output_size = result.byte_count,
        .cost = kernels::ConverterInternals::Cost(*converter_),
        .reply_memory = ReplyMemory(result.byte_count, has_scales ? 0 : GroupCount(result)),
        .kernel_memory = converter_->MemoryBound(InOnePiece(size) ? size : size - 1)};
    RETURN_IF_ERROR(CheckHeldBack(needs));
    return BeginTensor(needs, state().metrics.ForTensor(result.operation, quantized_dtype,
                                                        result.encoding.profile));
  }

  // Clients wait and try again at max_memory, which is no use if the input that is held back could
  // never fit. At max_group_span they take two passes, which hold none.
  absl::Status CheckHeldBack(const Needs& needs) const {
    const int64_t held_back = needs.kernel_memory - converter_->MemoryBound(needs.input_size);
    const int64_t limit = state().memory.limit();
    if (held_back <= 0 || MemoryFor(needs) <= limit) return absl::OkStatus();
    return kernels::LimitError(
        "max_group_span",
        absl::StrCat("computing the scales in one pass holds ", held_back,
                     " bytes back, but max_memory is ", limit,
                     ", which leaves a smaller max_group_span: observe and calibrate first"));
  }

  int64_t ReplyMemory(int64_t data_size, double groups) const {
    if (unary_) return std::min(data_size, kMaxReplySize) + GroupMemory(groups, kMaxReplySize / 8);
    // One reply is filled while the last is sent.
    return 2 * std::min(data_size, kDataPerTurn) + GroupMemory(groups);
  }

  absl::Status CheckOverlap() const {
    if (!shared_input() || !Overlap(*shared_input(), output_)) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("shared_data (offset ", shared_input()->offset, ", size ",
                     shared_input()->size, ") overlaps shared_output (offset ", output_.offset,
                     ", size ", output_.size, "), but the two must lie apart"));
  }

  absl::Status CheckFitsOneCall() {
    if (input_size() < converter_->input_left()) {
      return absl::InvalidArgumentError(absl::StrCat(
          shared_input() ? "shared_data" : "data", " has ", input_size(),
          " bytes, but the header's shape and source.dtype need ", converter_->input_left()));
    }
    return CheckReplySize(converter_->output_left() - output_.size);
  }

  absl::Status CheckReplySize(int64_t data_size) const {
    const auto fields_size = static_cast<int64_t>(reply_.ByteSizeLong());
    if (data_size <= kMaxReplySize - fields_size) return absl::OkStatus();
    return kernels::LimitError("max_reply_size",
                               absl::StrCat("the reply would pass max_reply_size, ", kMaxReplySize,
                                            " bytes: use ConvertStream"));
  }

  // Takes one turn: steps until the request is used up, or the turn's output or time.
  absl::Status Convert() {
    ASSIGN_OR_RETURN(const Regions::Loan input_loan, BorrowInput());
    turn_ = Turn();
    drained_ = false;
    if (output_.size > 0) {
      const bool span_lasts = output_.size > shared_per_turn_;
      RETURN_IF_ERROR(ConvertToShared());
      if (drained_ || span_lasts || turn_.over()) return absl::OkStatus();
    }
    return ConvertToData();
  }

  absl::Status ConvertToShared() {
    ASSIGN_OR_RETURN(const Regions::Loan loan, state().regions.Borrow("shared_output", output_));
    ASSIGN_OR_RETURN(const int64_t produced,
                     Fill(loan.bytes.first(std::min(output_.size, shared_per_turn_))));
    if (written_.size == 0) written_ = {.token = output_.token, .offset = output_.offset};
    written_.size += produced;
    output_.offset += produced;
    output_.size -= produced;
    metrics().BytesOut(Lane::kShared, produced);
    return absl::OkStatus();
  }

  absl::Status ConvertToData() {
    if (input_size() == 0 && !may_hold_output_) {
      drained_ = true;
      return absl::OkStatus();
    }
    if (!data_) {
      // CheckFitsOneCall has bounded the output of a unary call.
      data_capacity_ = unary_
                           ? converter_->output_left()
                           : std::min({converter_->output_left(), kDataPerTurn, shared_per_turn_});
      data_ = std::make_unique_for_overwrite<std::byte[]>(data_capacity_);
    }
    ASSIGN_OR_RETURN(const int64_t produced,
                     Fill({data_.get() + data_size_, data_.get() + data_capacity_}));
    data_size_ += produced;
    // The result's bytes stay in order, so what is left of the span can no longer be used.
    if (produced > 0) output_ = {};
    metrics().BytesOut(Lane::kStream, produced);
    return absl::OkStatus();
  }

  // Steps until there is no progress, and returns the bytes written. Sets `drained_` unless it was
  // the room or the time that ran out.
  absl::StatusOr<int64_t> Fill(kernels::MutableBytes room) {
    size_t produced = 0;
    for (;;) {
      ASSIGN_OR_RETURN(const kernels::Progress step,
                       converter_->Step(input(), room.subspan(produced)));
      if (step.consumed == 0 && step.produced == 0) break;
      Consume(step.consumed);
      produced += step.produced;
      if (converter_->output_left() > 0 && turn_.over()) {
        may_hold_output_ = true;
        return static_cast<int64_t>(produced);
      }
    }
    const auto room_left = static_cast<int64_t>(room.size() - produced);
    may_hold_output_ = room_left < std::min(kMinOutput, converter_->output_left());
    drained_ = !may_hold_output_;
    if (drained_ && input_size() > 0) return absl::InternalError("the converter stalled");
    return static_cast<int64_t>(produced);
  }

  // Moves computed parameters into the reply, and returns whether more may be waiting.
  bool TakeParameters() {
    for (int64_t room = kGroupsPerReply; room > 0;) {
      const kernels::Parameters taken = converter_->TakeParameters(room);
      const int64_t groups =
          std::ssize(taken.scale) + std::ssize(taken.multiplier) + std::ssize(taken.min);
      if (groups == 0) return false;
      AppendParameters(taken, *reply_.mutable_parameters());
      room -= groups;
    }
    return true;
  }

  absl::Status Report() {
    ASSIGN_OR_RETURN(const kernels::Report report, converter_->Finish());
    Write(report, *reply_.mutable_report());
    if (uncounted_ != nullptr) {
      uncounted_->push_back({&metrics(), report});
    } else {
      metrics().Finished(report);
    }
    if (!unary_) converter_.reset();
    EndTensor();
    return absl::OkStatus();
  }

  // The reply so far, with `data_size` bytes of data: all that there is, or none.
  std::optional<Reply> Send(int64_t data_size) {
    Reply reply{wire::Head(reply_, v1::ConvertResponse::kDataFieldNumber, data_size)};
    if (!unary_) reply_.Clear();
    if (reply.head.empty()) return std::nullopt;
    if (data_size > 0) {
      reply.data = std::move(data_);
      reply.data_size = std::exchange(data_size_, 0);
    }
    return reply;
  }

  const bool unary_;
  std::vector<Uncounted>* const uncounted_;
  std::optional<Converter> converter_;
  int64_t shared_per_turn_ = 0;
  // What is left of the span that the result goes to.
  Span output_;

  Turn turn_;
  bool drained_ = false;
  bool may_hold_output_ = false;
  bool parameters_waiting_ = false;

  // The reply in the making.
  v1::ConvertResponse reply_;
  Span written_;
  std::unique_ptr<std::byte[]> data_;
  int64_t data_capacity_ = 0;
  int64_t data_size_ = 0;
};

}  // namespace

std::unique_ptr<Session> OpenConvert(State& state) {
  return std::make_unique<ConvertSession>(state, /*unary=*/true);
}

std::unique_ptr<Session> OpenConvertPart(State& state, std::vector<Uncounted>& uncounted) {
  return std::make_unique<ConvertSession>(state, /*unary=*/true, &uncounted);
}

std::unique_ptr<Session> OpenConvertStream(State& state) {
  return std::make_unique<ConvertSession>(state, /*unary=*/false);
}

}  // namespace quantwire::server
