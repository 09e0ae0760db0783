// The parameters of the groups that a side is working on. They come from the header, beside the
// data, or from the data's ranges; they are checked on the way in, and dropped once passed.

#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/plan.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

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

class ParameterWindow {
 public:
  // `side` must outlive the window.
  ParameterWindow(const Side& side, const Limits& limits);

  // Takes the header's arrays.
  absl::Status Start(Parameters given);
  // Takes more of the streamed ones.
  absl::Status Push(const Parameters& more);

  // Fails unless the groups of the elements before `position` have arrived.
  absl::Status Require(int64_t position) const;
  // Fails unless every group has.
  absl::Status RequireAll() const;
  // Lets go of the groups that no element from `position` on needs.
  void Release(int64_t position);

  // Makes room for computed groups up to `end_group`.
  void Reserve(int64_t end_group);
  // Computes groups that there is room for. Threads may compute different groups at once.
  void Compute(int64_t first_group, std::span<const float> min, std::span<const float> max);
  // Hands over computed groups; all that there is room for must have been computed.
  Parameters Take(int64_t max_groups);

  // The most bytes that it holds, where up to `computed_groups` are computed at a time.
  int64_t MemoryBound(int64_t computed_groups) const;

  // What codes are multiplied by to decode them, and what the target's rounding rule reads.
  const Column<float>& decoding_scale() const { return side_->multiplier ? derived_ : scale_; }
  const Column<float>& encoding_scale() const { return derives_for_encoding_ ? derived_ : scale_; }
  const Column<int32_t>& zero_point() const { return zero_point_; }
  // Null if there is none.
  const Column<float>* offset() const {
    return side_->offset == Supply::kAbsent ? nullptr : &offset_;
  }

 private:
  const char* scale_field() const { return side_->multiplier ? "multiplier" : "scale"; }
  bool derives() const { return derives_for_encoding_ || side_->multiplier; }

  absl::Status CheckInlineCount(const char* field, int64_t count, bool one_for_all) const;
  absl::Status CheckPushed(const char* field, Supply supply, int64_t end, size_t more) const;
  absl::Status CheckArrived(int64_t end_group, const char* when) const;
  absl::Status AdmitScales(int64_t first, int64_t end);
  absl::Status AdmitZeroPoints(int64_t first, int64_t end) const;
  absl::Status AdmitOffsets(int64_t first, int64_t end) const;
  void Derive(int64_t first, int64_t end);

  const Side* side_;
  int64_t max_parameters_;
  bool derives_for_encoding_;
  Column<float> scale_;
  Column<float> derived_;  // the scale in the other form that a loop wants it in
  Column<int32_t> zero_point_;
  Column<float> offset_;
  int64_t released_ = 0;
  int64_t taken_ = 0;
};

}  // namespace quantwire::kernels
