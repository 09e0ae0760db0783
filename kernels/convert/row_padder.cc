#include "kernels/convert/row_padder.h"

#include <algorithm>

namespace quantwire::kernels {

RowPadder::RowPadder(const Side& target, int64_t row_length)
    : elements_(target.grid.elements()),
      row_length_(row_length),
      row_bytes_(target.format->BytesOf(row_length)),
      high_first_(target.packing().high_first) {}

MutableBytes RowPadder::RoomFor(size_t size) {
  const int64_t end = written_ + static_cast<int64_t>(std::min<size_t>(size, bytes_left()));
  const int64_t fitting = end / row_bytes_ * row_length_ + end % row_bytes_ * 8;
  const int64_t flat_end = (fitting + (fitting == elements_ ? 7 : 0)) / 8;
  flat_.resize(std::clamp<int64_t>(flat_end - taken_, 0, kMaxFlat));
  return flat_;
}

size_t RowPadder::Pad(Bytes flat, MutableBytes out) {
  const int64_t left = bytes_left();
  const auto last_width = static_cast<int>(row_length_ % 8);
  int64_t column = written_ % row_bytes_;
  int64_t count = 0;
  for (const std::byte byte : flat) {
    const auto bits = static_cast<uint32_t>(byte);
    held_ = high_first_ ? held_ << 8 | bits : held_ | bits << held_count_;
    held_count_ += 8;
    for (; count < left; ++count) {
      const bool ends_row = column == row_bytes_ - 1;
      const int width = ends_row ? last_width : 8;
      if (held_count_ < width) break;
      held_count_ -= width;
      const uint32_t next = (high_first_ ? held_ >> held_count_ : held_) & ((1U << width) - 1);
      if (!high_first_) held_ >>= width;
      out[count] = static_cast<std::byte>(high_first_ ? next << (8 - width) : next);
      column = ends_row ? 0 : column + 1;
    }
  }
  taken_ += std::ssize(flat);
  written_ += count;
  return count;
}

}  // namespace quantwire::kernels
