// Which group each element of a tensor belongs to.
//
// Every granularity is a grid of tiles. A *band* is the shortest stretch of consecutive elements
// that holds its groups whole: a row where each row has a scale, the whole tensor where each column
// has one. Bands, and their groups, follow one another, which is what lets both be streamed.

#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace quantwire::kernels {

inline constexpr int kMaxRank = 8;

// a / b for non-negative numbers, without the cost of a 64-bit division where it can be spared.
inline int64_t Quotient(int64_t a, int64_t b) {
  if (a < b) return 0;
  if (b == 1) return a;
  return a <= UINT32_MAX ? static_cast<uint32_t>(a) / static_cast<uint32_t>(b) : a / b;
}

// One axis of a tensor, of which [begin, begin + size) is wanted.
struct Extent {
  int64_t full = 1;
  int64_t begin = 0;
  int64_t size = 1;
};

// Positions count the wanted elements in row-major order; groups are those of the whole tensor.
class Grid {
 public:
  struct Axis : Extent {
    int64_t block = 1;
    int64_t stride = 1;  // in groups

    int64_t GroupAt(int64_t index) const { return Quotient(begin + index, block) * stride; }
  };

  Grid() = default;
  // A block of 0 is the whole axis.
  Grid(std::span<const Extent> extents, std::span<const int64_t> blocks);

  int64_t elements() const { return elements_; }
  int64_t groups() const { return groups_; }
  int64_t groups_per_band() const { return groups_per_band_; }

  // The groups before this one are not needed from `position` on.
  int64_t FirstGroupFrom(int64_t position) const;
  // The groups from this one on are not needed before `position`.
  int64_t EndGroupBefore(int64_t position) const;

  // The following hold for a grid that wants the whole tensor.

  // The longest band's length.
  int64_t band_elements() const { return band_elements_; }
  // Whether every band starts at a multiple of `unit`.
  bool BandsAlignTo(int64_t unit) const;
  // The band that holds `position`; for the tensor's end, the number of bands.
  int64_t BandAt(int64_t position) const;
  // Where a band starts; past the last, the tensor's end.
  int64_t BandStart(int64_t band) const;

  // Where a step from `position` should stop, so that the values it makes for each group can be
  // handed over before they pile up; and the most groups that it then touches.
  int64_t StepEnd(int64_t position) const;
  int64_t GroupsPerStep() const;

 private:
  friend class Cursor;

  // Neighbouring axes are merged wherever that keeps the groups, so rows are as long as can be.
  std::array<Axis, kMaxRank> axes_{};
  int rank_ = 1;
  int64_t elements_ = 1;
  int64_t groups_ = 1;

  int band_axis_ = 0;
  int64_t groups_per_band_ = 1;
  int64_t band_elements_ = 1;
  // One pass along the band axis; its last band may be short.
  int64_t sweep_elements_ = 1;
  int64_t sweep_bands_ = 1;
};

// Walks the rows of a grid that has elements. Along a row, the group goes up by one each block.
class Cursor {
 public:
  Cursor(const Grid& grid, int64_t position);

  int64_t block() const { return row_->block; }
  int64_t row_length() const { return row_->size; }
  int64_t column() const { return column_; }
  int64_t row_left() const { return row_->size - column_; }

  // The group here, and how many of its block's elements lie before this one.
  int64_t group() const { return row_group_ + block_index_; }
  int64_t phase() const { return phase_; }

  // Equal for rows that have the same groups.
  int64_t row_group() const { return row_group_; }
  // How many rows, from this one on, are known to have the same groups.
  int64_t like_rows() const { return like_rows_; }

  void Advance(int64_t count);
  // Goes back to the start of the row.
  void Rewind();

 private:
  void AdvanceRows(int64_t rows);
  void FindBlock();

  const Grid* grid_;
  const Grid::Axis* row_;
  std::array<int64_t, kMaxRank> indices_{};
  int64_t column_ = 0;
  int64_t block_index_ = 0;
  int64_t phase_ = 0;
  int64_t row_group_ = 0;
  int64_t like_rows_ = 1;
};

}  // namespace quantwire::kernels
