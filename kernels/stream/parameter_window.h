// The parameters of the groups that a side is working on. They come from the header, beside the
// data, or from the data's ranges; they are checked on the way in, and dropped once passed.

#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "kernels/plan/arrays.h"
#include "kernels/plan/scales.h"
#include "kernels/plan/side.h"
#include "kernels/stream/column.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::kernels {

class ParameterWindow {
 public:
  // `side` must outlive the window.
  ParameterWindow(const Side& side, const Limits& limits);

  // Takes the header's arrays.
  absl::Status Start(Parameters given);
  // Keeps only those, for another tensor.
  void Restart();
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

  int64_t MemoryBound() const;

  using Columns = PerArray<Column<float>, Column<int32_t>>;
  const Columns& columns() const { return columns_; }

  // What codes are multiplied by to decode them, and what the target's rounding rule reads.
  const Column<float>& decoding_factor() const {
    return derives_for_decoding_ ? derived_ : columns_.scale;
  }
  const Column<float>& encoding_factor() const {
    return derives_for_encoding_ ? derived_ : scale_or_multiplier();
  }

  // Whether any given parameter so far is so large that a code may be decoded as infinity.
  bool has_huge_values() const { return has_huge_values_; }

 private:
  const Column<float>& scale_or_multiplier() const {
    return side_->has_multiplier() ? columns_.multiplier : columns_.scale;
  }
  bool derives() const { return derives_for_decoding_ || derives_for_encoding_; }

  absl::Status CheckInlineCount(Array array, int64_t count) const;
  absl::Status CheckPushed(Array array, Supply supply, int64_t end) const;
  absl::Status CheckArrived(int64_t end_group, const char* when) const;
  // Checks a column's new values, from `first` on.
  absl::Status Admit(Array array, Column<float>& column, int64_t first);
  absl::Status Admit(Array array, const Column<int32_t>& column, int64_t first) const;
  absl::Status CheckScales(Array array, const Column<float>& column, int64_t first) const;
  absl::Status AdmitRanges();
  void Derive(int64_t first, int64_t end);

  const Side* side_;
  int64_t max_parameters_;
  bool derives_for_decoding_ = false;
  bool derives_for_encoding_ = false;
  bool has_huge_values_ = false;
  Columns columns_;
  Column<float> derived_;  // the scale or multiplier in the other form that a loop wants it in
  int64_t released_ = 0;
  int64_t reserved_ = 0;
  int64_t taken_ = 0;
  int64_t ranges_admitted_ = 0;
};

}  // namespace quantwire::kernels
