#include "kernels/plan/grid.h"

#include <algorithm>

namespace quantwire::kernels {
namespace {

constexpr int64_t kGroupsPerStep = int64_t{1} << 18;

int64_t BlocksOf(const Grid::Axis& axis) { return (axis.full + axis.block - 1) / axis.block; }

// Folds `inner` into the axis before it, if the two can be walked as one.
bool Merge(Grid::Axis& outer, const Grid::Axis& inner) {
  if (inner.size != inner.full) return false;
  if (inner.block == inner.full) {
    outer.block *= inner.full;
  } else if (outer.block == 1 && inner.full % inner.block == 0) {
    outer.block = inner.block;
  } else {
    return false;
  }
  outer.full *= inner.full;
  outer.begin *= inner.full;
  outer.size *= inner.full;
  return true;
}

}  // namespace

Grid::Grid(std::span<const Extent> extents, std::span<const int64_t> blocks) {
  for (size_t i = 0; i < extents.size(); ++i) {
    elements_ *= extents[i].size;
    if (blocks[i] != 0 && extents[i].full != 1) {
      groups_ *= extents[i].full == 0 ? 0 : (extents[i].full - 1) / blocks[i] + 1;
    }
  }
  if (elements_ == 0) {
    groups_per_band_ = groups_;
    band_elements_ = 0;
    return;
  }

  rank_ = 0;
  for (size_t i = 0; i < extents.size(); ++i) {
    const int64_t full = extents[i].full;
    if (full == 1) continue;
    const Axis axis{extents[i], blocks[i] == 0 ? full : std::min(blocks[i], full)};
    if (rank_ == 0 || !Merge(axes_[rank_ - 1], axis)) axes_[rank_++] = axis;
  }
  rank_ = std::max(rank_, 1);
  for (int i = rank_ - 2; i >= 0; --i)
    axes_[i].stride = axes_[i + 1].stride * BlocksOf(axes_[i + 1]);

  while (band_axis_ < rank_ - 1 && axes_[band_axis_].block == 1) ++band_axis_;
  const Axis& axis = axes_[band_axis_];
  int64_t inner = 1;
  for (int i = band_axis_ + 1; i < rank_; ++i) inner *= axes_[i].size;
  groups_per_band_ = axis.stride;
  band_elements_ = axis.block * inner;
  sweep_elements_ = axis.size * inner;
  sweep_bands_ = BlocksOf(axis);
}

int64_t Grid::FirstGroupFrom(int64_t position) const {
  if (position >= elements_) return groups_;
  int64_t group = 0;
  for (int i = rank_ - 1; i >= 0; --i) {
    const int64_t outer = Quotient(position, axes_[i].size);
    if (i <= band_axis_) group += axes_[i].GroupAt(position - outer * axes_[i].size);
    position = outer;
  }
  return group;
}

int64_t Grid::EndGroupBefore(int64_t position) const {
  if (position == 0) return 0;
  // The highest group lies either on the way to the last element, or at the very end of an earlier
  // index of some axis.
  int64_t reached = 0;
  int64_t last = 0;
  --position;
  for (int i = rank_ - 1; i >= 0; --i) {
    const Axis& axis = axes_[i];
    const int64_t outer = Quotient(position, axis.size);
    const int64_t index = position - outer * axis.size;
    reached += axis.GroupAt(index);
    if (index > 0) reached = std::max(reached, axis.GroupAt(index - 1) + last);
    last += axis.GroupAt(axis.size - 1);
    position = outer;
  }
  return reached + 1;
}

bool Grid::BandsAlignTo(int64_t unit) const {
  return band_elements_ % unit == 0 &&
         (sweep_elements_ == elements_ || sweep_elements_ % unit == 0);
}

int64_t Grid::BandAt(int64_t position) const {
  const int64_t sweeps = Quotient(position, sweep_elements_);
  return sweeps * sweep_bands_ + Quotient(position - sweeps * sweep_elements_, band_elements_);
}

int64_t Grid::BandStart(int64_t band) const {
  const int64_t sweeps = Quotient(band, sweep_bands_);
  return std::min(elements_,
                  sweeps * sweep_elements_ + (band - sweeps * sweep_bands_) * band_elements_);
}

int64_t Grid::StepEnd(int64_t position) const {
  if (groups_ <= kGroupsPerStep || position >= elements_) return elements_;
  const int64_t bands = std::max<int64_t>(1, kGroupsPerStep / groups_per_band_);
  return BandStart(std::min(BandAt(position) + bands, BandAt(elements_)));
}

int64_t Grid::GroupsPerStep() const {
  return std::min(groups_, kGroupsPerStep + 2 * groups_per_band_);
}

Cursor::Cursor(const Grid& grid, int64_t position)
    : grid_(&grid), row_(&grid.axes_[grid.rank_ - 1]) {
  AdvanceRows(0);
  Advance(position);
}

void Cursor::Advance(int64_t count) {
  column_ += count;
  if (column_ >= row_->size) {
    const int64_t rows = Quotient(column_, row_->size);
    column_ -= rows * row_->size;
    AdvanceRows(rows);
  }
  FindBlock();
}

void Cursor::Rewind() {
  column_ = 0;
  FindBlock();
}

void Cursor::AdvanceRows(int64_t rows) {
  row_group_ = 0;
  for (int i = grid_->rank_ - 2; i >= 0; --i) {
    const Grid::Axis& axis = grid_->axes_[i];
    int64_t& index = indices_[i];
    index += rows;
    rows = Quotient(index, axis.size);
    index -= rows * axis.size;
    const int64_t blocks = Quotient(axis.begin + index, axis.block);
    row_group_ += blocks * axis.stride;
    if (i == grid_->rank_ - 2) {
      like_rows_ = std::min((blocks + 1) * axis.block - axis.begin, axis.size) - index;
    }
  }
}

void Cursor::FindBlock() {
  block_index_ = Quotient(row_->begin + column_, row_->block);
  phase_ = row_->begin + column_ - block_index_ * row_->block;
}

}  // namespace quantwire::kernels
