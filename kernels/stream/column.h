#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace quantwire::kernels {

// A sliding part of an array that has a value for each group, or one value for them all.
template <class Value>
class Column {
 public:
  // No more than `most` values will be in use at once.
  explicit Column(int64_t most) : most_(most) {}
  Column() = default;
  Column(std::vector<Value> values, bool single) : values_(std::move(values)), single_(single) {}

  bool single() const { return single_; }
  int64_t end() const { return first_ + std::ssize(values_); }

  const Value* At(int64_t group) const { return values_.data() + (single_ ? 0 : group - first_); }
  Value* At(int64_t group) { return values_.data() + (single_ ? 0 : group - first_); }
  std::span<const Value> Between(int64_t first, int64_t end) const {
    return {At(first), single_ ? 1 : static_cast<size_t>(end - first)};
  }

  void Append(std::span<const Value> more) {
    MakeRoom(end() + std::ssize(more));
    values_.insert(values_.end(), more.begin(), more.end());
  }
  void GrowTo(int64_t end, Value fill = {}) {
    if (single_ || end <= this->end()) return;
    MakeRoom(end);
    values_.resize(end - first_, fill);
  }

  // The values between two groups, with no copy if they are all that it holds and none is wanted.
  std::vector<Value> Take(int64_t first, int64_t end, int64_t wanted_from) {
    if (first != first_ || end != this->end() || wanted_from < end) return {At(first), At(end)};
    std::vector<Value> all = std::move(values_);
    Restart(end);
    return all;
  }

  // The values before this group may go once their room is needed.
  void DropBefore(int64_t group) { wanted_from_ = group; }

  // Forgets every value, and goes on from `group`.
  void Restart(int64_t group) {
    values_.clear();
    first_ = wanted_from_ = group;
  }

  // The most bytes that it holds: while it grows, the old values lie beside the new.
  int64_t MemoryBound() const {
    return std::max(2 * most_, std::ssize(values_)) * int64_t{sizeof(Value)};
  }

 private:
  void MakeRoom(int64_t end) {
    const auto capacity = static_cast<int64_t>(values_.capacity());
    if (end - first_ <= capacity) return;
    const int64_t unwanted = std::clamp<int64_t>(wanted_from_ - first_, 0, std::ssize(values_));
    values_.erase(values_.begin(), values_.begin() + unwanted);
    first_ += unwanted;
    // Keeping half the room free moves each value about once.
    const int64_t needed = end - first_;
    if (2 * needed > capacity) values_.reserve(std::max(needed, std::min(2 * capacity, most_)));
  }

  std::vector<Value> values_;
  int64_t most_ = 0;
  int64_t first_ = 0;
  int64_t wanted_from_ = 0;
  bool single_ = false;
};

}  // namespace quantwire::kernels
