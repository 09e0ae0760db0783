// Turns a tensor's bytes, cut anywhere, into ranges of whole elements of its slice.
//
// Input is read where it lies. Only what a consumer cannot use yet, such as half an element or the
// start of a band, is copied and carried to the next piece.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "kernels/formats/format.h"
#include "kernels/plan/plan.h"
#include "kernels/stream/slice.h"
#include "kernels/stream/widener.h"
#include "quantwire/kernels/encoding.h"

namespace quantwire::kernels {

// Where the elements before `end` can be found, from some position on.
struct View {
  const Format* format = nullptr;  // their layout
  const std::byte* data = nullptr;
  int64_t origin = 0;                // the offset that `data` has in the tensor's bytes
  const Slice* slice = nullptr;      // if set, `data` is raw and the elements are this slice of it
  const Widener* widener = nullptr;  // if set too, `data` is packed, and the slice is of it widened
  int64_t end = 0;
  bool carried = false;  // whether `data` is the reader's own copy

  // Copies `size` of the elements' bytes, from byte `first` on.
  void Gather(int64_t first, int64_t size, std::byte* out) const;
};

class Reader {
 public:
  Reader(const Loops& loops, const InputPlan& plan);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // The layout of the elements in its views.
  const Format& format() const { return widener_ ? widener_->wide() : *input_format_; }
  int64_t input_left() const { return input_size_ - received_; }

  // Fails if this many more bytes are too many.
  absl::Status CheckRoom(size_t size) const;
  // Fails if bytes are missing.
  absl::Status CheckComplete() const;

  // Offers the elements that follow the last Close. It joins up no more of `input` with what it
  // carries than it takes to reach `goal`.
  View Open(Bytes input, int64_t goal);
  // The elements before `done` have been used. If `starved`, the others cannot be used until more
  // arrive. Returns how much of the input it has consumed.
  size_t Close(int64_t done, bool starved);

  void Restart();

  // The most bytes that it holds, where goals lie up to this many elements ahead.
  int64_t MemoryBound(int64_t goal_distance) const;

 private:
  int64_t carried_end() const { return done_bytes_ + std::ssize(carry_) - carry_head_; }
  // Between offsets in the input and in the slice's bytes.
  int64_t DenseBefore(int64_t offset) const;
  int64_t OffsetOf(int64_t dense) const;

  View InputView(Bytes input, int64_t origin) const;
  void Carry(Bytes input, int64_t origin, int64_t end, int64_t goal_bytes);
  void JoinUnit(int64_t goal_bytes);

  const Format* input_format_;
  std::vector<int64_t> shape_;
  int64_t input_size_ = 0;
  int64_t elements_ = 0;
  std::optional<Widener> widener_;
  Slice slice_;

  int64_t received_ = 0;
  int64_t done_bytes_ = 0;
  // The slice's bytes from done_bytes_ on start at carry_[carry_head_].
  std::vector<std::byte> carry_;
  int64_t carry_head_ = 0;

  // Between Open and Close.
  Bytes input_;
  int64_t carried_before_ = 0;
  bool joins_unit_ = false;

  // The start of a block that is to be widened, and that the end of a piece has cut.
  std::array<std::byte, kMaxUnitBytes> unit_{};
};

}  // namespace quantwire::kernels
