#include "kernels/convert/column_weights.h"

#include <algorithm>

namespace quantwire::kernels {

ColumnWeights::ColumnWeights(const Plan& plan, std::vector<float> weights)
    : plan_(&plan),
      weights_(std::move(weights)),
      row_length_(plan.result.shape.back()),
      rows_alike_(plan.target.grid.elements() / std::ssize(weights_)),
      row_sums_(plan.rows ? plan.rows->GroupsPerStep() : 0) {}

void ColumnWeights::SumRows(const Engine::Impl& engine, const Source& source, int64_t done,
                            int64_t first, int64_t end) {
  row_sums_.DropBefore(done / row_length_);
  row_sums_.GrowTo(end / row_length_);
  const auto add = plan_->target.format->weighting.add_to_row_sum;
  // Each addition waits for the one before it.
  constexpr int64_t kCost = 8;
  engine.Split(first, end, row_length_, kCost, [&](int64_t from, int64_t to) {
    TileDecoder decoder(source, from);
    for (int64_t row = from / row_length_; row < to / row_length_; ++row) {
      float sum = 0;
      for (int64_t left = row_length_; left > 0;) {
        const int64_t count = TileLength(std::min(left, decoder.FloatsRoom()));
        sum = add(decoder.Floats(count), count, sum);
        left -= count;
      }
      *row_sums_.At(row) = sum;
    }
  });
}

Importance ColumnWeights::Spread(int64_t position, int64_t count, float* weights,
                                 float* row_sums) const {
  const int64_t block = plan_->target.format->block;
  std::fill(weights + count, weights + Padded(count), 0.0f);
  std::fill(row_sums + count / block, row_sums + Padded(count) / block, 0.0f);
  for (int64_t done = 0; done < count;) {
    const int64_t row = (position + done) / row_length_;
    const int64_t column = (position + done) % row_length_;
    const int64_t length = std::min(count - done, row_length_ - column);
    std::copy_n(&weights_[row / rows_alike_ * row_length_ + column], length, weights + done);
    if (plan_->rows) std::fill_n(row_sums + done / block, length / block, *row_sums_.At(row));
    done += length;
  }
  return {weights, row_sums, row_length_};
}

int64_t ColumnWeights::MemoryBound() const {
  return std::ssize(weights_) * int64_t{sizeof(float)} + row_sums_.MemoryBound();
}

}  // namespace quantwire::kernels
