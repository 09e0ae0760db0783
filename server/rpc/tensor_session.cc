#include "server/rpc/tensor_session.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace quantwire::server {
namespace {

// One request is converted while the next is read.
constexpr int64_t kRequestsHeld = 2;

}  // namespace

void TensorSession::Rest() {
  if (!mid_tensor()) memory_.Clear();
}

absl::Status TensorSession::ParseAroundData(const Pieces& message, int data_field,
                                            google::protobuf::Message& request) {
  const google::protobuf::Descriptor& type = *request.GetDescriptor();
  std::optional<wire::SplitMessage> split = wire::Split(message, data_field);
  if (!split) return ParseError(message, type);
  request_memory_ = kRequestsHeld * SizeOf(message);
  RETURN_IF_ERROR(memory_.GrowTo(tensor_memory_ + request_memory_ + ParsedSize(split->rest, type)));
  pieces_ = std::move(split->data);
  next_ = 0;
  input_size_ = SizeOf(pieces_);
  shared_.reset();
  return Parse(split->rest, request);
}

absl::Status TensorSession::UseSharedInput(Span span) {
  if (input_size_ > 0) {
    return absl::InvalidArgumentError("a request has both data and shared_data, but may have one");
  }
  RETURN_IF_ERROR(state_.regions.Borrow("shared_data", span).status());
  input_size_ = span.size;
  shared_ = std::move(span);
  return absl::OkStatus();
}

absl::Status TensorSession::CheckNotDraining() const {
  // A call that was let in gets its first tensor done.
  if (index_ == 0 || state_.phase != Phase::kDraining) return absl::OkStatus();
  return absl::UnavailableError("the server is shutting down: send this tensor again");
}

int64_t TensorSession::MemoryFor(const Needs& needs) {
  const int64_t requests = kRequestsHeld * std::min(needs.input_size, kUsualPiece) + 64 * kKiB;
  return needs.kernel_memory + needs.reply_memory + requests;
}

absl::Status TensorSession::BeginTensor(const Needs& needs, const TensorMetrics& metrics) {
  metrics_ = &metrics;
  bulk_ = std::max(needs.input_size, needs.output_size) > kBulkSize / needs.cost;
  tensor_memory_ = needs.kernel_memory + needs.reply_memory;
  usual_request_memory_ = MemoryFor(needs) - tensor_memory_;
  return memory_.GrowTo(MemoryFor(needs));
}

absl::Status TensorSession::BeginRequest(int64_t input_left) {
  if (input_size_ > input_left) {
    return absl::InvalidArgumentError(absl::StrCat(
        shared_ ? "shared_data" : "data", " has ", input_size_,
        " bytes, but the header's shape and source.dtype leave room for ", input_left));
  }
  busy_ = true;
  metrics_->BytesIn(shared_ ? Lane::kShared : Lane::kStream, input_size_);
  return memory_.Resize(tensor_memory_ + std::max(request_memory_, usual_request_memory_));
}

absl::Status TensorSession::NoTensorError(const char* field) const {
  return absl::InvalidArgumentError(absl::StrCat(
      field, index_ == 0 ? " came before a header, but a tensor must start with one"
                         : " came after the last tensor had all the bytes that its shape needs, "
                           "but the next must start with a header"));
}

bool TensorSession::InOnePiece(int64_t size) const {
  return input_size_ == size && pieces_.size() <= 1;
}

absl::StatusOr<Regions::Loan> TensorSession::BorrowInput() {
  if (!shared_) return Regions::Loan();
  ASSIGN_OR_RETURN(Regions::Loan loan, state_.regions.Borrow("shared_data", *shared_));
  pieces_ = {loan.bytes.last(input_size_)};
  next_ = 0;
  return loan;
}

void TensorSession::Consume(size_t size) {
  if (size == 0) return;
  input_size_ -= static_cast<int64_t>(size);
  pieces_[next_] = pieces_[next_].subspan(size);
  if (pieces_[next_].empty()) ++next_;
}

bool TensorSession::EndRequest() {
  busy_ = false;
  return shared_.has_value();
}

void TensorSession::EndTensor() {
  ++index_;
  metrics_ = nullptr;
  tensor_memory_ = 0;
}

}  // namespace quantwire::server
