// Turns a tensor's bytes, cut anywhere, into ranges of whole elements of its slice.
//
// Input is read where it lies. Only what a consumer cannot use yet, such as half an element or the
// start of a band, is copied and carried to the next piece.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "kernels/loops/loops.h"
#include "kernels/plan.h"
#include "kernels/slice.h"
#include "kernels/types.h"
#include "quantwire/kernels/encoding.h"

namespace quantwire::kernels {

// Where the elements before `end` can be found, from some position on.
struct View {
  const Type* type = nullptr;  // their layout
  const std::byte* data = nullptr;
  int64_t origin = 0;            // the offset that `data` has in the tensor's bytes
  const Slice* slice = nullptr;  // if set, `data` is raw and the elements are this slice of it
  int64_t end = 0;
  bool carried = false;  // whether `data` is the reader's own copy
};

class Reader {
 public:
  Reader(const Loops& loops, const InputPlan& plan);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // The layout of the elements in its views.
  const Type& type() const { return held_type_; }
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

  // The most bytes that it holds, where goals lie up to this many elements ahead.
  int64_t MemoryBound(int64_t goal_distance) const;

 private:
  int64_t carried_end() const { return done_bytes_ + std::ssize(carry_) - carry_head_; }
  View ViewOf(const std::byte* data, int64_t origin, const Slice* slice, int64_t end_bytes) const;
  void Carry(const std::byte* raw, int64_t origin, int64_t end, int64_t goal_bytes);
  void Widen(int64_t goal_bytes);

  const Loops* loops_;
  const Type* input_type_;
  Packing packing_;
  std::vector<int64_t> shape_;
  int64_t input_size_ = 0;
  int64_t elements_ = 0;
  // A slice may cut a packed type's bytes, so those are first widened to whole bytes an element.
  bool widens_ = false;
  Type held_type_;
  Slice slice_;

  int64_t received_ = 0;
  int64_t done_bytes_ = 0;
  // The slice's bytes from done_bytes_ on start at carry_[carry_head_].
  std::vector<std::byte> carry_;
  int64_t carry_head_ = 0;

  // Between Open and Close.
  Bytes input_;
  int64_t carried_before_ = 0;

  std::vector<std::byte> packed_;  // input that waits to be widened
  std::vector<std::byte> widened_;
  int64_t widened_end_ = 0;  // as a raw offset of slice_
};

}  // namespace quantwire::kernels
