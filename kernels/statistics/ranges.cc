#include "kernels/statistics/ranges.h"

#include <algorithm>
#include <limits>
#include <mutex>

namespace quantwire::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A tile is read twice where non-finite values are counted, so it should fit the L1 cache.
constexpr int64_t kMaxTile = 2 * kTile;

}  // namespace

void Ranges::Add(const Engine::Impl& engine, const Source& source, int64_t first, int64_t end,
                 Tally* non_finite) {
  if (first >= end) return;
  // Each piece has ranges of its own to merge, which only pays if it has far more elements.
  const int64_t pieces = engine.PiecesFor(end - first);
  if (pieces == 1 || (end - first) / pieces / 8 < grid_->groups_per_band()) {
    AddHere(source, first, end, non_finite);
    return;
  }
  Cover(grid_->EndGroupBefore(end));
  std::mutex mutex;
  engine.Split(first, end, kRunMultiple, 1, [&](int64_t from, int64_t to) {
    const int64_t first_group = grid_->FirstGroupFrom(from);
    Ranges piece(*grid_);
    Tally tally{};
    piece.DropBefore(first_group);
    piece.AddHere(source, from, to, non_finite == nullptr ? nullptr : &tally);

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

void Ranges::AddHere(const Source& source, int64_t first, int64_t end, Tally* non_finite) {
  Cover(grid_->EndGroupBefore(end));
  TileDecoder decoder(source, first);
  Cursor cursor(*grid_, first);
  while (first < end) {
    const int64_t count = TileLength(std::min({end - first, decoder.FloatsRoom(), kMaxTile}));
    const void* floats = decoder.Floats(count);
    AddTile(source.loops, cursor, floats, count);
    if (non_finite != nullptr) {
      source.loops.count_non_finite({.in = floats, .count = Padded(count)}, *non_finite);
      non_finite->nan -= Padded(count) - count;
    }
    first += count;
  }
}

void Ranges::AddTile(const Loops& loops, Cursor& cursor, const void* floats, int64_t count) {
  const auto* next = static_cast<const std::byte*>(floats);
  while (count > 0) {
    const int64_t in_row = std::min(count, cursor.row_left());
    const bool by_column = cursor.block() == 1;
    const int64_t columns = by_column ? in_row : std::min(in_row, cursor.block() - cursor.phase());
    int64_t rows = 1;
    if (by_column && columns == cursor.row_length()) {
      rows = std::min(cursor.like_rows(), Quotient(count, columns));
    } else if (!by_column && columns == cursor.block()) {
      rows = Quotient(in_row, columns);
    }
    (by_column ? loops.range_of_columns : loops.range_of_rows)(
        next, rows, columns, min_.At(cursor.group()), max_.At(cursor.group()));
    cursor.Advance(rows * columns);
    next += rows * columns * sizeof(float);
    count -= rows * columns;
  }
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
