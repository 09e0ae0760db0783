#include "client/cpp/src/download.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

// No type takes more than this many times the bytes of another.
constexpr int64_t kMaxGrowth = 64;

}  // namespace

Bytes Download::Progress::Fresh(Bytes bytes) {
  const int64_t seen = std::min(delivered - position, std::ssize(bytes));
  position += std::ssize(bytes);
  delivered = std::max(delivered, position);
  return bytes.subspan(seen);
}

void Download::Restart() {
  report_.reset();
  data_.position = 0;
  for (Progress& array : arrays_) array.position = 0;
}

absl::Status Download::Begin(const v1::ResultHeader& message) {
  if (header_) return absl::OkStatus();
  header_ = FromProto(message);
  const int64_t size = header_->byte_count;
  if (const std::optional<MutableBytes>& out = conversion_.options.out) {
    if (std::ssize(*out) < size) {
      return absl::InvalidArgumentError(
          absl::StrCat("out has ", out->size(), " bytes, but the result takes ", size));
    }
    memory_ = Buffer{.data = out->first(std::max<int64_t>(size, 0))};
  } else if (!conversion_.sink.data) {
    // The header only repeats the shape. If the data falls far short of that, the server's message
    // saying so is more use than a failure to allocate.
    const int64_t given = conversion_.input.data.size();
    ASSIGN_OR_RETURN(memory_, Allocate(size / kMaxGrowth > given ? given * kMaxGrowth : size));
  }
  return conversion_.sink.header ? conversion_.sink.header(*header_) : absl::OkStatus();
}

absl::Status Download::AddData(Bytes bytes) {
  const int64_t room = memory_ ? std::ssize(memory_->data) : header_->byte_count;
  if (std::ssize(bytes) > room - data_.position) {
    return absl::DataLossError("the server sent more bytes than the result has");
  }
  const Bytes fresh = data_.Fresh(bytes);
  if (fresh.empty()) return absl::OkStatus();
  if (!memory_) return conversion_.sink.data(fresh);
  std::byte* place = memory_->data.data() + data_.position - fresh.size();
  // The server writes straight into an `out` in shared memory.
  if (place != fresh.data()) std::memmove(place, fresh.data(), fresh.size());
  return absl::OkStatus();
}

absl::Status Download::AddParameters(int index, Bytes bytes) {
  const Bytes fresh = arrays_[index].Fresh(bytes);
  if (fresh.empty()) return absl::OkStatus();
  const Sink* sink = nullptr;
  ForEachArray(conversion_.sink.parameters, [&](int at, const Sink& given) {
    if (at == index && given) sink = &given;
  });
  if (sink != nullptr) return (*sink)(fresh);
  ForEachArray(header_->encoding, [&](int at, auto& values) {
    if (at != index) return;
    const size_t old = values.size();
    values.resize(old + fresh.size() / kValueSize);
    std::memcpy(&values[old], fresh.data(), fresh.size());
  });
  return absl::OkStatus();
}

absl::Status Download::Receive(v1::ConvertResponse& reply, const wire::Pieces& data,
                               SharedLane* shared) {
  if (reply.has_header()) RETURN_IF_ERROR(Begin(reply.header()));
  if (!header_) return absl::DataLossError("the server's first reply has no header");
  if (reply.has_parameters()) {
    absl::Status status;
    ForEachField(*reply.mutable_parameters(), [&](int index, const auto& field) {
      if (status.ok()) status = AddParameters(index, std::as_bytes(AsSpan(field)));
    });
    RETURN_IF_ERROR(status);
  }
  if (shared != nullptr && reply.has_shared_data()) {
    ASSIGN_OR_RETURN(const Bytes bytes, shared->Resolve(reply.shared_data()));
    RETURN_IF_ERROR(AddData(bytes));
  }
  for (const Bytes piece : data) RETURN_IF_ERROR(AddData(piece));
  if (shared != nullptr && reply.released()) shared->Release();
  if (reply.has_report()) {
    report_ = FromProto(reply.report());
    report_->lane = shared != nullptr ? Lane::kShared : Lane::kStream;
  }
  return absl::OkStatus();
}

absl::Status Download::CheckWhole() const {
  if (report_ && data_.position == header_->byte_count) return absl::OkStatus();
  return absl::DataLossError("the server ended the call before the result was whole");
}

Tensor Download::Take() && {
  Tensor result{.shape = std::move(header_->shape),
                .encoding = std::move(header_->encoding),
                .report = *report_};
  if (memory_) {
    result.data = memory_->data;
    result.owner = std::move(memory_->owner);
  }
  ForEachPair(result.encoding, conversion_.target, [](auto& array, const auto& given) {
    if (!given.empty()) array = given;
  });
  return result;
}

absl::StatusOr<Tensor> Download::Take(const Encoding& calibrated) && {
  absl::Status status;
  ForEachArray(calibrated, [&](int index, const auto& values) {
    if (status.ok()) status = AddParameters(index, std::as_bytes(std::span(values)));
  });
  RETURN_IF_ERROR(status);
  return std::move(*this).Take();
}

}  // namespace quantwire::internal
