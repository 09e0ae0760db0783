// A conversion's importance, in the form that a weighted encoder reads: see `Importance`.

#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/engine/engine_impl.h"
#include "kernels/plan/plan.h"
#include "kernels/stream/column.h"
#include "kernels/stream/tile_decoder.h"

namespace quantwire::kernels {

class ColumnWeights {
 public:
  // The plan has checked the weights, and must outlive this.
  ColumnWeights(const Plan& plan, std::vector<float> weights);

  // Takes the sums of the whole rows in [first, end), and forgets those before `done`.
  void SumRows(const Engine::Impl& engine, const Source& source, int64_t done, int64_t first,
               int64_t end);
  void Restart() { row_sums_.Restart(0); }

  // Writes out the weights of `count` elements from `position` on, and their blocks' row sums. Both
  // are padded with zeros to a whole run.
  Importance Spread(int64_t position, int64_t count, float* weights, float* row_sums) const;

  int64_t MemoryBound() const;

 private:
  const Plan* plan_;
  std::vector<float> weights_;
  int64_t row_length_;
  // How many rows in turn have the same weights.
  int64_t rows_alike_;
  Column<float> row_sums_;
};

}  // namespace quantwire::kernels
