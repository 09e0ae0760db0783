#include "kernels/reader.h"

#include <algorithm>
#include <string>
#include <utility>

#include "kernels/errors.h"
#include "kernels/plan_shape.h"

namespace quantwire::kernels {
namespace {

constexpr int64_t kWidenedElements = int64_t{1} << 15;

}  // namespace

Reader::Reader(const Loops& loops, const InputPlan& plan)
    : loops_(&loops),
      input_type_(plan.source.type),
      packing_(plan.source.packing()),
      shape_(ShapeOf(plan.extents)),
      elements_(plan.source.grid.elements()),
      held_type_(*input_type_) {
  const std::vector<Extent> stored = plan.StoredExtents();
  input_size_ = input_type_->BytesOf(ElementsOf(stored));
  if (!plan.sliced()) {
    slice_ = Slice({}, input_size_);
    return;
  }
  widens_ = input_type_->unit_elements > 1;
  if (input_type_->kind == Kind::kGgml) held_type_ = *FindType("float32");
  held_type_.unit_elements = 1;
  slice_ = Slice(stored, held_type_.unit_bytes);
}

absl::Status Reader::CheckRoom(size_t size) const {
  if (size <= static_cast<uint64_t>(input_left())) return absl::OkStatus();
  return Invalid("data has reached ", received_ + size, " bytes, but ",
                 std::string(input_type_->name), " of shape ", Show(shape_), " has only ",
                 input_size_);
}

absl::Status Reader::CheckComplete() const {
  if (input_left() == 0) return absl::OkStatus();
  return Invalid("data ended after ", received_, " bytes, but ", std::string(input_type_->name),
                 " of shape ", Show(shape_), " needs ", input_size_);
}

View Reader::Open(Bytes input, int64_t goal) {
  input_ = input;
  carried_before_ = carried_end();
  const int64_t goal_bytes = held_type_.BytesOf(goal);
  if (widens_) {
    Widen(goal_bytes);
  } else {
    const int64_t available = slice_.DenseBefore(received_ + std::ssize(input));
    if (carried_before_ == done_bytes_) {
      return ViewOf(input.data(), received_, slice_.whole() ? nullptr : &slice_, available);
    }
    Carry(input.data(), received_, std::min(goal_bytes, available), goal_bytes);
  }
  View view = ViewOf(carry_.data() + carry_head_, done_bytes_, nullptr, carried_end());
  view.carried = true;
  return view;
}

size_t Reader::Close(int64_t done, bool starved) {
  const bool from_carry = widens_ || carried_before_ > done_bytes_;
  const int64_t done_bytes = held_type_.BytesOf(done);
  // Once all that came before this input is used, the rest is better read from the input again.
  if (!widens_ && done_bytes >= carried_before_) {
    carry_.clear();
    carry_head_ = 0;
  } else {
    carry_head_ += done_bytes - done_bytes_;
  }
  done_bytes_ = done_bytes;

  int64_t end = received_ + std::ssize(input_);
  if (!from_carry && starved) Carry(input_.data(), received_, slice_.DenseBefore(end), 0);
  if (!widens_) end = std::min(end, slice_.RawAt(carried_end()));
  return end - std::exchange(received_, end);
}

int64_t Reader::MemoryBound(int64_t goal_distance) const {
  // A growing vector briefly holds its old bytes beside the new.
  const int64_t carried = std::min(elements_, goal_distance + (widens_ ? kWidenedElements : 0));
  return 2 * held_type_.BytesOf(carried) + (widens_ ? 8 * kWidenedElements : 0);
}

View Reader::ViewOf(const std::byte* data, int64_t origin, const Slice* slice,
                    int64_t end_bytes) const {
  return {&held_type_, data, origin, slice, std::min(elements_, held_type_.ElementsIn(end_bytes))};
}

// Appends the slice's bytes up to `end`, out of raw bytes that start at `origin`.
void Reader::Carry(const std::byte* raw, int64_t origin, int64_t end, int64_t goal_bytes) {
  const int64_t first = carried_end();
  if (end <= first) return;
  carry_.erase(carry_.begin(), carry_.begin() + std::exchange(carry_head_, 0));
  const int64_t size = end - done_bytes_;
  if (static_cast<size_t>(size) > carry_.capacity()) {
    // Grow with the data that has come, and not past what is waited for.
    carry_.reserve(std::max(size, std::min(2 * size, goal_bytes - done_bytes_)));
  }
  carry_.resize(size);
  slice_.Gather(raw, origin, first, end - first, carry_.data() + (first - done_bytes_));
}

// Carries one more piece of the input, unless the goal is reached and more elements are to come.
void Reader::Widen(int64_t goal_bytes) {
  const Type& type = *input_type_;
  const bool waits = carried_end() >= goal_bytes && carried_end() < slice_.dense_size();
  input_ = input_.first(
      std::min<int64_t>(std::ssize(input_), waits ? 0 : type.BytesOf(kWidenedElements)));
  packed_.insert(packed_.end(), input_.begin(), input_.end());
  const int64_t count = type.ElementsIn(std::ssize(packed_));
  if (count == 0) return;

  const int64_t packed_size = std::ssize(packed_);
  const int64_t padded = (count + kRunMultiple - 1) / kRunMultiple * kRunMultiple;
  packed_.resize(std::max(packed_size, type.BytesOf(padded)));
  widened_.resize(held_type_.BytesOf(padded));
  const Run run{.in = packed_.data(),
                .out = widened_.data(),
                .count = padded,
                .prefetch = {packed_.data(), 0}};
  if (type.kind == Kind::kGgml) {
    Tally unused{};
    loops_->decoder(type.format, Decoding::kPlain)(run, unused);
  } else {
    loops_->unpack(run, packing_);
  }
  packed_.resize(packed_size);
  packed_.erase(packed_.begin(), packed_.begin() + type.BytesOf(count));

  const int64_t origin = widened_end_;
  widened_end_ += held_type_.BytesOf(count);
  Carry(widened_.data(), origin, slice_.DenseBefore(widened_end_), goal_bytes);
}

}  // namespace quantwire::kernels
