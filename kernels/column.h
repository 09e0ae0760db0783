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
    values_.insert(values_.end(), more.begin(), more.end());
  }
  void GrowTo(int64_t end, Value fill = {}) {
    if (!single_ && end > this->end()) values_.resize(end - first_, fill);
  }

  // Waits until half the values can go, so that each is moved about once.
  void DropBefore(int64_t group) {
    const int64_t count = std::min(group, end()) - first_;
    if (single_ || count <= 0 || count < std::ssize(values_) / 2) return;
    values_.erase(values_.begin(), values_.begin() + count);
    first_ += count;
  }

  // Forgets every value, and goes on from `group`.
  void Restart(int64_t group) {
    values_.clear();
    first_ = group;
  }

 private:
  std::vector<Value> values_;
  int64_t first_ = 0;
  bool single_ = false;
};

}  // namespace quantwire::kernels
