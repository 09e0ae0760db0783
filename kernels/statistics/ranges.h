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
  // Where it is `symmetric`, only the larger of -min and max will be right for each group.
  explicit Ranges(const Grid& grid, bool symmetric = false)
      : grid_(&grid),
        symmetric_(symmetric),
        min_(grid.GroupsPerStep()),
        max_(grid.GroupsPerStep()) {}

  // Adds the elements [first, end) on the engine's threads. If `non_finite` is set, it also tallies
  // NaN, and infinities as low and high.
  void Add(const Engine::Impl& engine, const Source& source, int64_t first, int64_t end,
           Tally* non_finite = nullptr);

  // Adds consecutive stretches of a source, on this thread.
  class Adder {
   public:
    Adder(Ranges& ranges, const Source& source, int64_t first);

    void AddTo(int64_t end, Lookahead lookahead = {}, Tally* non_finite = nullptr);

   private:
    // Returns true only if all values were finite.
    bool AddTile(Matrix tile, int64_t count);

    Ranges* ranges_;
    bool decodes_;
    const RangeLoops* loops_;
    int64_t value_size_;
    int64_t position_;
    Cursor cursor_;
    TileDecoder decoder_;
  };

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
  const Grid* grid_;
  bool symmetric_;
  Column<float> min_;
  Column<float> max_;
};

}  // namespace quantwire::kernels
