// The parameters of the groups that a side is working on. They come from the header, beside the
// data, or from the data's ranges; they are checked on the way in, and dropped once passed.

#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "kernels/column.h"
#include "kernels/scales.h"
#include "kernels/side.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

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
  Arrays ArraysAt(int64_t group);
  bool derives() const { return derives_for_encoding_ || side_->multiplier; }

  absl::Status CheckInlineCount(const char* field, int64_t count, bool one_for_all) const;
  absl::Status CheckStreamed(const Parameters& more) const;
  absl::Status CheckPushed(const char* field, int64_t end) const;
  absl::Status CheckArrived(int64_t end_group, const char* when) const;
  absl::Status AdmitScales(int64_t first, int64_t end);
  absl::Status AdmitZeroPoints(int64_t first, int64_t end) const;
  absl::Status AdmitOffsets(int64_t first, int64_t end) const;
  absl::Status AdmitRanges();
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
  int64_t ranges_admitted_ = 0;
};

}  // namespace quantwire::kernels
