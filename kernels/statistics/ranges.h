// The smallest and largest finite value of each group, as the elements go by.

#pragma once

#include <cstdint>
#include <span>

#include "kernels/engine/engine_impl.h"
#include "kernels/isa/loops.h"
#include "kernels/plan/grid.h"
#include "kernels/stream/column.h"
#include "kernels/stream/tile_decoder.h"

namespace quantwire::kernels {

class Ranges {
 public:
  // The grid groups the elements that sources will give; it must outlive this.
  explicit Ranges(const Grid& grid)
      : grid_(&grid), min_(grid.GroupsPerStep()), max_(grid.GroupsPerStep()) {}

  // Adds the elements [first, end) on the engine's threads. If `non_finite` is set, it also tallies
  // NaN, and infinities as low and high.
  void Add(const Engine::Impl& engine, const Source& source, int64_t first, int64_t end,
           Tally* non_finite = nullptr);

  // The same on this thread.
  void AddHere(const Source& source, int64_t first, int64_t end, Tally* non_finite = nullptr);

  // Makes room for the groups before `end_group`, which have no values yet.
  void Cover(int64_t end_group);
  // Forgets the groups before this one.
  void DropBefore(int64_t group);
  void Restart();

  // A group with no finite value has +infinity and -infinity.
  std::span<const float> min(int64_t first, int64_t end) const { return min_.Between(first, end); }
  std::span<const float> max(int64_t first, int64_t end) const { return max_.Between(first, end); }

  int64_t MemoryBound(const Engine::Impl& engine) const;

 private:
  void AddTile(const Loops& loops, Cursor& cursor, const void* floats, int64_t count);

  const Grid* grid_;
  Column<float> min_;
  Column<float> max_;
};

}  // namespace quantwire::kernels
