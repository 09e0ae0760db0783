// Counts each group's finite values by the upper 16 bits of their float32, in fixed memory.
//
// Real data has few signs and exponents, so the 128 bins of each are a page that is made when it is
// first hit. Once there is no room for pages, values that lack one are passed on one by one.

#pragma once

#include <cstdint>
#include <vector>

#include "kernels/engine/engine_impl.h"
#include "kernels/plan/grid.h"
#include "kernels/stream/tile_decoder.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::kernels {

// A bin's number is its group's, followed by this many bits of its values.
inline constexpr int kBinBits = 16;

class Histogram {
 public:
  // Of an element, as `Format::cost`.
  static constexpr int64_t kCost = 4;

  // The grid must outlive this.
  Histogram(const Grid& grid, int threads);
  Histogram(const Histogram&) = delete;
  Histogram& operator=(const Histogram&) = delete;
  ~Histogram();

  // The most elements to add between two rounds of Take.
  int64_t max_step() const;

  // Adds the elements [first, end) on the engine's threads.
  void Add(const Engine::Impl& engine, const Source& source, int64_t first, int64_t end);

  // Moves up to `most` bins that are due into `out`.
  void Take(int64_t most, Statistics& out);

  int64_t MemoryBound() const;

 private:
  class Table;

  const Grid* grid_;
  bool may_overflow_;
  int64_t table_words_;
  std::vector<Table> tables_;  // one for each thread
  // The tables hold the elements from the first of these to the second.
  int64_t emptied_at_ = 0;
  int64_t position_ = 0;
};

}  // namespace quantwire::kernels
