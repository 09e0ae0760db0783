// Gives each tile of a range of elements its parameters, in a form that the loops take. Tiles take
// no notice of rows or blocks: one that crosses groups gets a value for each element, or for each
// *granule*, a power of two of elements that no group's edge cuts.

#pragma once

#include <cstdint>

#include "kernels/isa/loops.h"
#include "kernels/plan/grid.h"
#include "kernels/stream/parameter_window.h"

namespace quantwire::kernels {

// The elements that pass through the stages together, whose scratch arrays stay in the L1 cache.
inline constexpr int64_t kTile = 2048;

class ParameterFeed {
 public:
  ParameterFeed(const Loops& loops, const Side& side, const ParameterWindow& window,
                const Column<float>& factor, int64_t first);

  // The longest tile that may come next: kTile, or more where no parameters need writing out.
  int64_t Room() const;

  // Sets the next tile's parameters, valid until the next call, and readable up to kRunMultiple.
  // Those that the side lacks are left alone.
  void Next(int64_t count, RunParameters& parameters);

 private:
  // Rows up to this long that share their groups are written out once, and used over and over.
  static constexpr int64_t kMaxPeriod = kTile;
  static constexpr int64_t kCapacity = kMaxPeriod + kTile + kRunMultiple + kSpreadSlack;

  // One array, written out per element.
  template <class Value>
  struct Lane {
    const Column<Value>* column;
    const Value* RunParameters::* field;
    alignas(64) Value spread[kCapacity];

    // Not a constructor, which would also clear the array.
    void Feed(const Column<Value>* from, const Value* RunParameters::* to) {
      column = from;
      field = to;
    }
    bool per_group() const { return column != nullptr && !column->single(); }
  };

  template <class Visit>
  void ForEachLane(Visit visit);
  template <class Pick>
  void Collect(RunParameters& parameters, bool varying, Pick pick, int shift = 0);

  // Of the granules from here on, or 0.
  int Shift() const;
  void FillSingles();
  void PadFrom(int64_t index);
  void SpreadFrom(Cursor& cursor, int64_t count, int shift = 0);

  const Loops* loops_;
  Cursor cursor_;
  bool one_group_;  // as every side without a scale has, whose factor of 1 is never written out
  bool by_element_;
  bool singles_filled_ = false;
  int64_t pattern_group_ = -1;
  int64_t pattern_length_ = 0;
  Lane<int32_t> zero_point_;
  Lane<float> first_;
  Lane<float> second_;  // may have no column
};

}  // namespace quantwire::kernels
