#include "client/cpp/src/cutter.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

constexpr int64_t kChunkSize = 1 << 20;
constexpr int64_t kMaxHeaderValues = 1 << 16;

// Reads `count` values of an array, from `first` on, into the one at `index` of `arrays`.
template <class Arrays>
absl::Status ReadValues(const Feed& feed, int index, int64_t first, int64_t count, Arrays& arrays,
                        Call& call) {
  absl::Status status;
  const auto read = [&](int at, auto& values) {
    if (at != index) return;
    values.resize(count);
    status = feed.Read(first * kValueSize, std::as_writable_bytes(std::span(values)), call);
  };
  ForEachArray(read, arrays);
  return status;
}

// `value` within [low, high], where NaN, which a bad shape gives, is `high`.
int64_t Bound(double value, int64_t low, int64_t high) {
  if (!(value < static_cast<double>(high))) return high;
  return value > static_cast<double>(low) ? static_cast<int64_t>(value) : low;
}

}  // namespace

Cutter::Cutter(const Input& input, const Capabilities::Limits& limits, Call& call)
    : input_(input),
      limits_(limits),
      call_(call),
      message_size_(std::clamp(limits.max_message_size / 2, kValueSize, kChunkSize)),
      elements_per_byte_(input.Count() / static_cast<double>(input.data.size())) {}

absl::StatusOr<Encoding> Cutter::Describe(const Side& side, bool of_target) {
  // Twelve arrays, two of them of five-byte varints, must leave most of a message to the data.
  const int64_t header_values = std::max<int64_t>(
      1, std::min({kMaxHeaderValues, limits_.max_parameters, limits_.max_message_size / 200}));
  Encoding encoding = side.outline;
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
      streamed_.push_back(name());
      arrays_.push_back({.feed = &feed, .of_target = of_target, .index = index, .count = count});
    }
  }
  return encoding;
}

bool Cutter::ArraysSent() const {
  return std::all_of(arrays_.begin(), arrays_.end(),
                     [](const StreamedArray& array) { return array.sent == array.count; });
}

// The rule of `Limits.max_parameters`.
int64_t Cutter::Due(const StreamedArray& array, int64_t end) const {
  if (end >= input_.data.size()) return array.count;
  const double elements = std::ceil(static_cast<double>(end) * elements_per_byte_);
  const double fraction =
      array.of_target ? input_.SliceFraction(elements) : elements / input_.Count();
  return Bound(std::ceil(fraction * static_cast<double>(array.count)) +
                   static_cast<double>(limits_.max_parameters),
               0, array.count);
}

absl::StatusOr<Cutter::Piece> Cutter::Next(int64_t most) {
  int64_t size = most;
  if (!ArraysSent()) {
    size = Bound(static_cast<double>(limits_.max_parameters) / elements_per_byte_, 1, size);
  }
  size = std::min(size, input_.data.size() - offset_);

  Piece piece;
  for (StreamedArray& array : arrays_) {
    const int64_t count =
        std::min(Due(array, offset_ + size) - array.sent, message_size_ / kValueSize);
    if (count <= 0) continue;
    kernels::Parameters& parameters = array.of_target ? piece.target : piece.source;
    RETURN_IF_ERROR(ReadValues(*array.feed, array.index, array.sent, count, parameters, call_));
    array.sent += count;
    return piece;
  }
  piece.size = std::max<int64_t>(size, 0);
  piece.offset = std::exchange(offset_, offset_ + piece.size);
  return piece;
}

}  // namespace quantwire::internal
