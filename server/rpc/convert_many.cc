// ConvertMany: a unary Convert of each tensor in turn, with the replies joined into one.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "quantwire/kernels/limits.h"
#include "quantwire/v1/quantizer.pb.h"
#include "server/rpc/convert.h"
#include "server/rpc/methods.h"

namespace quantwire::server {
namespace {

class ConvertManySession : public Session {
 public:
  explicit ConvertManySession(State& state) : state_(state), memory_(state.memory) {}

  absl::Status Accept(const Pieces& message) override {
    request_ = message;
    request_size_ = SizeOf(request_);
    bulk_ = request_size_ > kBulkSize;
    fields_.emplace(&stream_);
    return memory_.Resize(request_size_);
  }

  bool busy() const override { return fields_.has_value(); }
  bool mid_tensor() const override { return busy(); }
  bool bulk() const override { return bulk_; }
  std::optional<int64_t> tensor_index() const override {
    return tensor_ ? std::optional(index_) : std::nullopt;
  }

  absl::StatusOr<std::optional<Reply>> Advance() override {
    for (const Turn turn; !turn.over();) {
      if (!tensor_) {
        ASSIGN_OR_RETURN(const std::optional<Pieces> next, NextTensor(*fields_));
        if (!next) return Finish();
        tensor_ = OpenConvertPart(state_, uncounted_);
        RETURN_IF_ERROR(tensor_->Accept(*next));
        if (tensor_->bulk() && !bulk_) break;
      }
      ASSIGN_OR_RETURN(const std::optional<Reply> result, tensor_->Advance());
      if (result) RETURN_IF_ERROR(Add(*result));
    }
    // Many cheap tensors add up to dear work, which must wait its turn too.
    bulk_ = true;
    return std::nullopt;
  }

 private:
  using Fields = google::protobuf::io::CodedInputStream;

  // The bytes of the next ConvertRequest, where they lie.
  absl::StatusOr<std::optional<Pieces>> NextTensor(Fields& fields) const {
    const uint32_t wanted = wire::Format::MakeTag(v1::ConvertManyRequest::kTensorsFieldNumber,
                                                  wire::Format::WIRETYPE_LENGTH_DELIMITED);
    const auto garbled = [&] {
      return ParseError(request_, *v1::ConvertManyRequest::descriptor());
    };
    while (fields.CurrentPosition() < request_size_) {
      if (const uint32_t tag = fields.ReadTag(); tag != wanted) {
        if (!wire::Format::SkipField(&fields, tag)) return garbled();
        continue;
      }
      int left = 0;
      if (!fields.ReadVarintSizeAsInt(&left)) return garbled();
      Pieces tensor;
      for (int size = 0; left > 0; left -= size) {
        const void* data = nullptr;
        if (!fields.GetDirectBufferPointer(&data, &size)) return garbled();
        size = std::min(size, left);
        tensor.emplace_back(static_cast<const std::byte*>(data), size);
        if (!fields.Skip(size)) return garbled();
      }
      return tensor;
    }
    return std::nullopt;
  }

  absl::Status Add(const Reply& result) {
    wire::AppendOpening(v1::ConvertManyResponse::kResultsFieldNumber,
                        result.head.size() + result.data_size, reply_);
    reply_ += result.head;
    if (result.data) reply_.append(reinterpret_cast<char*>(result.data.get()), result.data_size);
    if (std::ssize(reply_) > kMaxReplySize) {
      return kernels::LimitError(
          "max_reply_size", absl::StrCat("the reply would pass max_reply_size, ", kMaxReplySize,
                                         " bytes: send fewer tensors"));
    }
    // The reply is copied once more, to be sent.
    const size_t held = 2 * reply_.capacity() + uncounted_.capacity() * sizeof(Uncounted);
    RETURN_IF_ERROR(memory_.GrowTo(request_size_ + static_cast<int64_t>(held)));
    tensor_.reset();
    ++index_;
    return absl::OkStatus();
  }

  Reply Finish() {
    fields_.reset();
    for (const Uncounted& tensor : uncounted_) tensor.metrics->Finished(tensor.report);
    return {.head = std::move(reply_)};
  }

  State& state_;
  Quota::Share memory_;
  bool bulk_ = false;

  Pieces request_;
  int64_t request_size_ = 0;
  wire::PieceStream stream_{request_};
  std::optional<Fields> fields_;

  std::vector<Uncounted> uncounted_;
  std::unique_ptr<Session> tensor_;
  int64_t index_ = 0;
  std::string reply_;
};

}  // namespace

std::unique_ptr<Session> OpenConvertMany(State& state) {
  return std::make_unique<ConvertManySession>(state);
}

}  // namespace quantwire::server
