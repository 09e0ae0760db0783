#include "client/cpp/src/delivery.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/buffers.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

// No type takes more than this many times the bytes of another.
constexpr int64_t kMaxGrowth = 64;

}  // namespace

Bytes Delivery::Progress::Fresh(Bytes bytes) {
  const int64_t seen = std::min(delivered - position, std::ssize(bytes));
  position += std::ssize(bytes);
  delivered = std::max(delivered, position);
  return bytes.subspan(seen);
}

absl::Status Delivery::Begin(ResultHeader header) {
  data_.position = 0;
  for (Progress& array : arrays_) array.position = 0;
  if (std::exchange(begun_, true)) return absl::OkStatus();
  header_ = std::move(header);
  const int64_t size = header_.byte_count;
  if (out_) {
    if (std::ssize(*out_) < size) {
      return absl::InvalidArgumentError(
          absl::StrCat("out has ", out_->size(), " bytes, but the result takes ", size));
    }
    memory_ = Buffer{.data = out_->first(std::max<int64_t>(size, 0))};
  } else if (!sink_.data) {
    // The header only repeats the shape. If the data falls far short of that, the backend's message
    // saying so is more use than a failure to allocate.
    ASSIGN_OR_RETURN(memory_,
                     Allocate(size / kMaxGrowth > input_size_ ? input_size_ * kMaxGrowth : size));
  }
  return sink_.header ? sink_.header(header_) : absl::OkStatus();
}

std::optional<MutableBytes> Delivery::room() const {
  if (!memory_) return std::nullopt;
  return memory_->data.subspan(data_.position);
}

absl::Status Delivery::AddData(Bytes bytes) {
  const int64_t size = memory_ ? std::ssize(memory_->data) : header_.byte_count;
  if (std::ssize(bytes) > size - data_.position) {
    return absl::DataLossError("the server sent more bytes than the result has");
  }
  const Bytes fresh = data_.Fresh(bytes);
  if (fresh.empty()) return absl::OkStatus();
  if (!memory_) return sink_.data(fresh);
  std::byte* place = memory_->data.data() + data_.position - fresh.size();
  if (place != fresh.data()) std::memmove(place, fresh.data(), fresh.size());
  return absl::OkStatus();
}

absl::Status Delivery::End(Report report) {
  report_ = std::move(report);
  if (data_.position == header_.byte_count) return absl::OkStatus();
  return absl::DataLossError("the server ended the call before the result was whole");
}

Tensor Delivery::Take(const Encoding& target) && {
  Tensor result{.shape = std::move(header_.shape),
                .encoding = std::move(header_.encoding),
                .report = std::move(report_)};
  if (memory_) {
    result.data = memory_->data;
    result.owner = std::move(memory_->owner);
  }
  const auto keep = [](int, auto& array, const auto& given) {
    if (!given.empty()) array = given;
  };
  ForEachArray(keep, result.encoding, target);
  return result;
}

}  // namespace quantwire::internal
