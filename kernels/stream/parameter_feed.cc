#include "kernels/stream/parameter_feed.h"

#include <algorithm>
#include <bit>

namespace quantwire::kernels {

ParameterFeed::ParameterFeed(const Loops& loops, const Side& side, const ParameterWindow& window,
                             const Column<float>& factor, int64_t first)
    : loops_(&loops),
      cursor_(side.grid, first),
      one_group_(side.grid.groups() == 1),
      by_element_(side.ranged || side.shifts() || side.rescaled) {
  const ParameterWindow::Columns& columns = window.columns();
  zero_point_.Feed(&columns.zero_point, &RunParameters::zero_point);
  if (side.ranged) {
    first_.Feed(&columns.min, &RunParameters::min);
    second_.Feed(&columns.max, &RunParameters::max);
  } else {
    first_.Feed(&factor, &RunParameters::factor);
    second_.Feed(side.shifts() ? &columns.offset : nullptr, &RunParameters::offset);
  }
}

template <class Visit>
void ParameterFeed::ForEachLane(Visit visit) {
  visit(zero_point_);
  visit(first_);
  if (second_.column != nullptr) visit(second_);
}

template <class Pick>
void ParameterFeed::Collect(RunParameters& parameters, bool varying, Pick pick, int shift) {
  parameters.varying = varying;
  parameters.shift = shift;
  parameters.zero_point_mask = varying && zero_point_.per_group() ? -1 : 0;
  ForEachLane([&](auto& lane) { parameters.*lane.field = pick(lane); });
}

int ParameterFeed::Shift() const {
  const int64_t edges =
      cursor_.block() | cursor_.phase() | cursor_.row_length() | cursor_.column() | kRunMultiple;
  return by_element_ || edges % kMinGranule != 0 ? 0
                                                 : std::countr_zero(static_cast<uint64_t>(edges));
}

int64_t ParameterFeed::Room() const {
  static_assert(kMaxRun / kMinGranule <= kTile);
  if (cursor_.block() < kTile && Shift() != 0) return kMaxRun;
  const bool in_place = cursor_.block() == 1 && (second_.column == nullptr || second_.per_group());
  return std::max(
      kTile, std::min(cursor_.row_left(), in_place ? kMaxRun : cursor_.block() - cursor_.phase()));
}

void ParameterFeed::Next(int64_t count, RunParameters& parameters) {
  const int64_t group = cursor_.group();
  const int64_t column = cursor_.column();
  const bool within_row = count <= cursor_.row_left();
  if (one_group_ || (within_row && count <= cursor_.block() - cursor_.phase())) {
    cursor_.Advance(count);
    return Collect(parameters, false, [&](auto& lane) { return lane.column->At(group); });
  }

  FillSingles();
  const bool whole = count % kRunMultiple == 0;
  const int shift = whole ? Shift() : 0;
  if (within_row && whole && cursor_.block() == 1 << shift) {
    cursor_.Advance(count);
    return Collect(
        parameters, true,
        [&](auto& lane) { return lane.per_group() ? lane.column->At(group) : lane.spread; }, shift);
  }

  const int64_t period = cursor_.row_length();
  const int64_t like_elements = cursor_.like_rows() * period;
  const bool periodic = shift == 0 && period <= kMaxPeriod && column + count <= like_elements;
  const auto have_pattern = [&] {
    return pattern_group_ == cursor_.row_group() && column + count <= pattern_length_;
  };
  if (periodic && !within_row && !have_pattern()) {
    Cursor start = cursor_;
    start.Rewind();
    pattern_group_ = cursor_.row_group();
    pattern_length_ = std::min(like_elements, period + kTile);
    SpreadFrom(start, pattern_length_);
    PadFrom(pattern_length_);
  }
  if (periodic && have_pattern()) {
    cursor_.Advance(count);
    return Collect(parameters, true,
                   [&](auto& lane) { return lane.spread + (lane.per_group() ? column : 0); });
  }

  pattern_group_ = -1;
  SpreadFrom(cursor_, count, shift);
  if (!whole) PadFrom(count);
  Collect(parameters, true, [](auto& lane) { return +lane.spread; }, shift);
}

void ParameterFeed::FillSingles() {
  if (singles_filled_) return;
  singles_filled_ = true;
  const auto fill = [&](auto& lane, int64_t count) {
    if (lane.column != nullptr && lane.column->single())
      std::fill_n(lane.spread, count, *lane.column->At(0));
  };
  fill(zero_point_, kSpreadSlack);
  fill(second_, kTile);
}

// A short tile's padding is converted too, and a stray zero point there could hide that it is NaN.
void ParameterFeed::PadFrom(int64_t index) {
  ForEachLane([&](auto& lane) {
    if (lane.per_group()) std::fill_n(lane.spread + index, kRunMultiple, 0);
  });
}

void ParameterFeed::SpreadFrom(Cursor& cursor, int64_t count, int shift) {
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(count - done, cursor.row_left());
    ForEachLane([&](auto& lane) {
      if (!lane.per_group()) return;
      loops_->spread(lane.column->At(cursor.group()), cursor.block() >> shift,
                     cursor.phase() >> shift, length >> shift, lane.spread + (done >> shift));
    });
    cursor.Advance(length);
    done += length;
  }
}

}  // namespace quantwire::kernels
