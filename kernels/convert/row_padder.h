// Starts each row of a tensor of bits on a byte, given the bits one after the other.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/formats/format.h"
#include "kernels/plan/side.h"
#include "quantwire/kernels/encoding.h"

namespace quantwire::kernels {

class RowPadder {
 public:
  // The most unpadded bytes that it holds.
  static constexpr int64_t kMaxFlat = int64_t{1} << 18;

  static bool IsNeeded(const Format& format, const std::vector<int64_t>& shape) {
    return format.padded_rows && !shape.empty() && shape.back() % 8 != 0;
  }

  RowPadder(const Side& target, int64_t row_length);

  // The padded bytes still to come.
  int64_t bytes_left() const { return elements_ / row_length_ * row_bytes_ - written_; }

  // Room for as many unpadded bytes as will fit in `size` once padded.
  MutableBytes RoomFor(size_t size);

  // Pads the next bytes, and returns how many it wrote.
  size_t Pad(Bytes flat, MutableBytes out);

 private:
  int64_t elements_;
  int64_t row_length_;
  int64_t row_bytes_;
  bool high_first_;
  std::vector<std::byte> flat_;
  int64_t taken_ = 0;
  int64_t written_ = 0;
  // Bits that have been taken and not yet written: the lowest `held_count_` of `held_`.
  uint32_t held_ = 0;
  int held_count_ = 0;
};

}  // namespace quantwire::kernels
