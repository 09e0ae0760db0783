#include "client/cpp/src/upload.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace quantwire::internal {
namespace {

constexpr int64_t kChunkSize = 1 << 20;
constexpr int64_t kMaxHeaderValues = 1 << 16;

// Reads `count` values of an array, from `first` on, into the field at `index` of `message`.
template <class Message>
absl::Status ReadValues(const Feed& feed, int index, int64_t first, int64_t count, Message& message,
                        Call& call) {
  absl::Status status;
  ForEachField(message, [&](int at, auto& field) {
    if (at != index) return;
    field.Resize(static_cast<int>(count), 0);
    const std::span values(field.mutable_data(), count);
    status = feed.Read(first * kValueSize, std::as_writable_bytes(values), call);
  });
  return status;
}

// `value` within [low, high], where NaN, which a bad shape gives, is `high`.
int64_t Bound(double value, int64_t low, int64_t high) {
  if (!(value < static_cast<double>(high))) return high;
  return value > static_cast<double>(low) ? static_cast<int64_t>(value) : low;
}

}  // namespace

Upload::Upload(const Input& input, const Capabilities::Limits& limits, SharedLane* shared, Rpc& rpc,
               Call& call)
    : input_(input),
      limits_(limits),
      shared_(shared),
      rpc_(rpc),
      call_(call),
      message_size_(std::clamp(limits.max_message_size / 2, kValueSize, kChunkSize)),
      elements_per_byte_(input.Count() / static_cast<double>(input.data.size())) {}

absl::Status Upload::AddSide(const Side& side, bool of_target, v1::Encoding& encoding,
                             google::protobuf::RepeatedPtrField<std::string>& streamed) {
  // Twelve arrays, two of them of five-byte varints, must leave most of a message to the data.
  const int64_t header_values = std::max<int64_t>(
      1, std::min({kMaxHeaderValues, limits_.max_parameters, limits_.max_message_size / 200}));
  encoding = side.outline;
  for (int index = 0; index < std::ssize(side.arrays); ++index) {
    const Feed& feed = side.arrays[index];
    if (feed.size() == 0) continue;
    const auto name = [&] {
      return absl::StrCat(of_target ? "target." : "source.", kArrayNames[index]);
    };
    if (feed.size() < 0 || feed.size() % kValueSize != 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(name(), " has ", feed.size(), " bytes, but each value takes ", kValueSize));
    }
    const int64_t count = feed.size() / kValueSize;
    if (count <= header_values) {
      RETURN_IF_ERROR(ReadValues(feed, index, 0, count, encoding, call_));
    } else {
      *streamed.Add() = name();
      arrays_.push_back({.feed = &feed, .of_target = of_target, .index = index, .count = count});
    }
  }
  return absl::OkStatus();
}

bool Upload::self_contained() const {
  return shared_ == nullptr && arrays_.empty() && input_.data.size() <= message_size_;
}

bool Upload::ArraysSent() const {
  return std::all_of(arrays_.begin(), arrays_.end(),
                     [](const StreamedArray& array) { return array.sent == array.count; });
}

// The rule of `Limits.max_parameters`.
int64_t Upload::Due(const StreamedArray& array, int64_t end) const {
  if (end >= input_.data.size()) return array.count;
  const double elements = std::ceil(static_cast<double>(end) * elements_per_byte_);
  const double fraction =
      array.of_target ? input_.SliceFraction(elements) : elements / input_.Count();
  return Bound(std::ceil(fraction * static_cast<double>(array.count)) +
                   static_cast<double>(limits_.max_parameters),
               0, array.count);
}

absl::StatusOr<Upload::Piece> Upload::Cut() {
  int64_t size = shared_ != nullptr ? shared_->piece_size() : message_size_;
  if (!ArraysSent()) {
    size = Bound(static_cast<double>(limits_.max_parameters) / elements_per_byte_, 1, size);
  }
  size = std::min(size, input_.data.size() - offset_);

  Piece piece;
  for (StreamedArray& array : arrays_) {
    const int64_t count =
        std::min(Due(array, offset_ + size) - array.sent, message_size_ / kValueSize);
    if (count <= 0) continue;
    v1::Parameters& parameters = (array.of_target ? piece.target : piece.source).emplace();
    RETURN_IF_ERROR(ReadValues(*array.feed, array.index, array.sent, count, parameters, call_));
    array.sent += count;
    return piece;
  }
  if (size <= 0) return piece;

  const Feed& data = input_.data;
  if (shared_ != nullptr) {
    RETURN_IF_ERROR(
        shared_->Stage(data, offset_, size, call_, piece.shared_data, piece.shared_output));
  } else if (!data.memory().empty()) {
    piece.data = rpc_.Lend(data.memory().subspan(offset_, size));
  } else {
    piece.data = grpc::Slice(size);
    const std::span into(const_cast<uint8_t*>(piece.data.begin()), size);
    RETURN_IF_ERROR(data.Read(offset_, std::as_writable_bytes(into), call_));
  }
  offset_ += size;
  return piece;
}

}  // namespace quantwire::internal
