#include "kernels/statistics/ranges.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <mutex>

namespace quantwire::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

}  // namespace

void Ranges::Add(const Engine::Impl& engine, const Source& source, int64_t first, int64_t end,
                 Tally* non_finite) {
  if (first >= end) return;
  // Each piece has ranges of its own to merge, which only pays if it has far more elements.
  const int64_t pieces = engine.PiecesFor(end - first);
  if (pieces == 1 || (end - first) / pieces / 8 < grid_->groups_per_band()) {
    Adder(*this, source, first).AddTo(end, {}, non_finite);
    return;
  }
  Cover(grid_->EndGroupBefore(end));
  std::mutex mutex;
  engine.Split(first, end, kRunMultiple, 1, [&](int64_t from, int64_t to) {
    const int64_t first_group = grid_->FirstGroupFrom(from);
    Ranges piece(*grid_, symmetric_);
    Tally tally{};
    piece.DropBefore(first_group);
    Adder(piece, source, from).AddTo(to, {}, non_finite == nullptr ? nullptr : &tally);

    const std::scoped_lock lock(mutex);
    const std::span<const float> min = piece.min(first_group, piece.min_.end());
    const std::span<const float> max = piece.max(first_group, piece.max_.end());
    float* all_min = min_.At(first_group);
    float* all_max = max_.At(first_group);
    for (size_t i = 0; i < min.size(); ++i) {
      all_min[i] = std::min(all_min[i], min[i]);
      all_max[i] = std::max(all_max[i], max[i]);
    }
    if (non_finite != nullptr) *non_finite += tally;
  });
}

Ranges::Adder::Adder(Ranges& ranges, const Source& source, int64_t first)
    : ranges_(&ranges),
      decodes_(source.view.format->ranges == nullptr || source.side.normalization.active),
      loops_(decodes_ ? source.loops.ranges : source.view.format->ranges),
      value_size_(decodes_ ? int64_t{sizeof(float)} : source.view.format->unit_bytes),
      position_(first),
      cursor_(*ranges.grid_, first),
      decoder_(source, first) {}

void Ranges::Adder::AddTo(int64_t end, Lookahead lookahead, Tally* non_finite) {
  ranges_->Cover(ranges_->grid_->EndGroupBefore(end));
  decoder_.Look(lookahead);
  while (position_ < end) {
    const int64_t count = TileLength(
        std::min(end - position_, decodes_ ? decoder_.FloatsRoom() : decoder_.CodesRoom()));
    const Prefetch prefetch = decoder_.Ahead();
    RunParameters none{};
    const void* values = decodes_ ? decoder_.Floats(count) : decoder_.Codes(count, none);
    if (!AddTile({.in = values, .prefetch = prefetch}, count) && non_finite != nullptr) {
      loops_->count_non_finite({.in = values, .count = Padded(count)}, *non_finite);
      if (decodes_) non_finite->nan -= Padded(count) - count;
    }
    position_ += count;
  }
}

bool Ranges::Adder::AddTile(Matrix tile, int64_t count) {
  const auto of_rows = ranges_->symmetric_ ? loops_->magnitudes_of_rows : loops_->of_rows;
  bool finite = true;
  while (count > 0) {
    const int64_t in_row = std::min(count, cursor_.row_left());
    const bool by_column = cursor_.block() == 1;
    tile.columns = by_column ? in_row : std::min(in_row, cursor_.block() - cursor_.phase());
    tile.rows = 1;
    if (by_column && tile.columns == cursor_.row_length()) {
      tile.rows = std::min(cursor_.like_rows(), Quotient(count, tile.columns));
    } else if (!by_column && tile.columns == cursor_.block()) {
      tile.rows = Quotient(in_row, tile.columns);
    }
    finite &= (by_column ? loops_->of_columns : of_rows)(tile, ranges_->min_.At(cursor_.group()),
                                                         ranges_->max_.At(cursor_.group()));
    const int64_t done = tile.rows * tile.columns;
    cursor_.Advance(done);
    tile.in = static_cast<const std::byte*>(tile.in) + done * value_size_;
    tile.prefetch.next = std::bit_cast<const void*>(std::bit_cast<uintptr_t>(tile.prefetch.next) +
                                                    done * tile.prefetch.step / 16);
    count -= done;
  }
  return finite;
}

void Ranges::Cover(int64_t end_group) {
  min_.GrowTo(end_group, kInfinity);
  max_.GrowTo(end_group, -kInfinity);
}

void Ranges::DropBefore(int64_t group) {
  for (Column<float>* column : {&min_, &max_}) {
    group >= column->end() ? column->Restart(group) : column->DropBefore(group);
  }
}

void Ranges::Restart() {
  min_.Restart(0);
  max_.Restart(0);
}

int64_t Ranges::MemoryBound(const Engine::Impl& engine) const {
  // Each thread's piece has two columns more, which are made at their full size.
  return (2 + engine.threads()) * min_.MemoryBound();
}

}  // namespace quantwire::kernels
