#include "kernels/stream/reader.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "kernels/engine/errors.h"
#include "kernels/plan/shape.h"

namespace quantwire::kernels {

void View::Gather(int64_t first, int64_t size, std::byte* out) const {
  if (widener != nullptr) {
    widener->Gather(*slice, data, origin, first, size, out);
  } else if (slice != nullptr) {
    slice->Gather(data, origin, first, size, out);
  } else {
    std::memcpy(out, data + (first - origin), size);
  }
}

Reader::Reader(const Loops& loops, const InputPlan& plan)
    : input_format_(plan.source.format),
      shape_(ShapeOf(plan.extents)),
      elements_(plan.source.grid.elements()) {
  const std::vector<Extent> stored = plan.StoredExtents();
  input_size_ = input_format_->BytesOf(ElementsOf(stored));
  if (plan.sliced() && input_format_->unit_elements > 1) widener_.emplace(loops, plan.source);
  slice_ = plan.sliced() ? Slice(stored, format().unit_bytes) : Slice({}, input_size_);
}

absl::Status Reader::CheckRoom(size_t size) const {
  if (size <= static_cast<uint64_t>(input_left())) return absl::OkStatus();
  return Invalid("data has reached ", received_ + size, " bytes, but ",
                 std::string(input_format_->name), " of shape ", Show(shape_), " has only ",
                 input_size_);
}

absl::Status Reader::CheckComplete() const {
  if (input_left() == 0) return absl::OkStatus();
  return Invalid("data ended after ", received_, " bytes, but ", std::string(input_format_->name),
                 " of shape ", Show(shape_), " needs ", input_size_);
}

View Reader::Open(Bytes input, int64_t goal) {
  const int64_t goal_bytes = format().BytesOf(goal);
  input_ = input;
  if (widener_) {
    const int64_t unit = input_format_->unit_bytes;
    joins_unit_ = received_ % unit != 0 || std::ssize(input) < unit;
    if (joins_unit_) {
      JoinUnit(goal_bytes);
    } else {
      input_ = input.first(input.size() - input.size() % unit);
    }
  }
  carried_before_ = carried_end();
  if (!joins_unit_) {
    if (carried_before_ == done_bytes_) return InputView(input_, received_);
    Carry(input_, received_, goal_bytes, goal_bytes);
  }
  return {.format = &format(),
          .data = carry_.data() + carry_head_,
          .origin = done_bytes_,
          .end = std::min(elements_, format().ElementsIn(carried_end())),
          .carried = true};
}

size_t Reader::Close(int64_t done, bool starved) {
  const bool from_carry = carried_before_ > done_bytes_;
  const int64_t done_bytes = format().BytesOf(done);
  // Once all that came before this input is used, the rest is better read from the input again.
  if (done_bytes >= carried_before_) {
    carry_.clear();
    carry_head_ = 0;
  } else {
    carry_head_ += done_bytes - done_bytes_;
  }
  done_bytes_ = done_bytes;

  int64_t end = received_ + std::ssize(input_);
  if (!joins_unit_) {
    if (!from_carry && starved) Carry(input_, received_, slice_.dense_size(), 0);
    end = std::min(end, OffsetOf(carried_end()));
  }
  return end - std::exchange(received_, end);
}

void Reader::Restart() {
  carry_.clear();
  received_ = done_bytes_ = carry_head_ = 0;
}

int64_t Reader::MemoryBound(int64_t goal_distance) const {
  // A growing vector briefly holds its old bytes beside the new.
  return 2 * format().BytesOf(std::min(elements_, goal_distance + input_format_->unit_elements));
}

int64_t Reader::DenseBefore(int64_t offset) const {
  return slice_.DenseBefore(widener_ ? widener_->WideBefore(offset) : offset);
}

int64_t Reader::OffsetOf(int64_t dense) const {
  if (dense >= slice_.dense_size()) return input_size_;
  return widener_ ? widener_->PackedAt(slice_.RawAt(dense)) : slice_.RawAt(dense);
}

View Reader::InputView(Bytes input, int64_t origin) const {
  const int64_t available = DenseBefore(origin + std::ssize(input));
  return {.format = &format(),
          .data = input.data(),
          .origin = origin,
          .slice = slice_.whole() ? nullptr : &slice_,
          .widener = widener_ ? &*widener_ : nullptr,
          .end = std::min(elements_, format().ElementsIn(available))};
}

// Appends the slice's bytes, up to `end` at most, out of input that starts at `origin`.
void Reader::Carry(Bytes input, int64_t origin, int64_t end, int64_t goal_bytes) {
  const int64_t first = carried_end();
  end = std::min(end, DenseBefore(origin + std::ssize(input)));
  if (end <= first) return;
  carry_.erase(carry_.begin(), carry_.begin() + std::exchange(carry_head_, 0));
  const int64_t size = end - done_bytes_;
  if (static_cast<size_t>(size) > carry_.capacity()) {
    // Grow with the data that has come, and not past what is waited for.
    carry_.reserve(std::max(size, std::min(2 * size, goal_bytes - done_bytes_)));
  }
  carry_.resize(size);
  InputView(input, origin).Gather(first, end - first, carry_.data() + (first - done_bytes_));
}

// Takes the input up to the end of its unit, and carries that unit once it is whole. Takes nothing
// while the goal is reached and more elements are to come.
void Reader::JoinUnit(int64_t goal_bytes) {
  const int64_t unit = input_format_->unit_bytes;
  const int64_t had = received_ % unit;
  const bool waits = carried_end() >= goal_bytes && carried_end() < slice_.dense_size();
  input_ = input_.first(std::min(std::ssize(input_), waits ? 0 : unit - had));
  std::ranges::copy(input_, unit_.begin() + had);
  if (had + std::ssize(input_) == unit) {
    Carry(Bytes(unit_).first(unit), received_ - had, slice_.dense_size(), goal_bytes);
  }
}

}  // namespace quantwire::kernels
