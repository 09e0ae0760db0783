#include "kernels/statistics/histogram.h"

#include <algorithm>
#include <cstring>

#include "kernels/stream/column.h"

namespace quantwire::kernels {
namespace {

constexpr int kPageBits = 7;
constexpr int64_t kPageWords = int64_t{1} << kPageBits;
constexpr int64_t kIndexWords = int64_t{1} << (kBinBits - kPageBits);
constexpr int64_t kMostGroupWords = kIndexWords + kIndexWords * kPageWords;
constexpr int64_t kUsualGroupWords = kIndexWords + 32 * kPageWords;

// The room of all threads' tables together: 64 MiB.
constexpr int64_t kBudgetWords = int64_t{1} << 24;
constexpr int64_t kMaxTables = 16;

// Tables are emptied this often, so that 32 bits hold their counts.
constexpr int64_t kMaxCounted = int64_t{1} << 30;
// Bounds the values that wait to be passed on one by one.
constexpr int64_t kMaxOverflow = int64_t{1} << 20;

bool IsFiniteBin(int64_t bin) { return (bin & 0x7f80) != 0x7f80; }

uint32_t UpperHalf(const std::byte* floats, int64_t i) {
  uint16_t half = 0;
  std::memcpy(&half, floats + 4 * i + 2, sizeof half);
  return half;
}

}  // namespace

class alignas(64) Histogram::Table {
 public:
  Table(int64_t capacity, int64_t most_groups) : capacity_(capacity), indexes_(most_groups) {}

  void Add(const Grid& grid, const Source& source, int64_t first, int64_t end) {
    // Reserved memory is only address space, and it keeps the words from moving.
    words_.reserve(capacity_);
    if (words_.empty()) words_.resize(kIndexWords);
    next_page_ = 0;
    indexes_.GrowTo(grid.EndGroupBefore(end));
    TileDecoder decoder(source, first);
    Cursor cursor(grid, first);
    while (first < end) {
      int64_t count = TileLength(std::min(end - first, decoder.FloatsRoom()));
      first += count;
      for (const auto* floats = static_cast<const std::byte*>(decoder.Floats(count)); count > 0;) {
        const bool by_column = cursor.block() == 1;
        int64_t length = std::min(count, cursor.row_left());
        if (!by_column) length = std::min(length, cursor.block() - cursor.phase());
        by_column ? Count<1>(floats, length, cursor.group())
                  : Count<0>(floats, length, cursor.group());
        cursor.Advance(length);
        floats += length * sizeof(float);
        count -= length;
      }
    }
  }

  void TakeOverflow(int64_t most, Statistics& out) {
    for (; !overflow_.empty() && std::ssize(out.bins) < most; overflow_.pop_back()) {
      out.bins.push_back(overflow_.back());
      out.bin_counts.push_back(1);
    }
  }

  // Returns whether that was all.
  bool TakePages(int64_t most, Statistics& out) {
    for (; next_page_ < pages_.size(); ++next_page_) {
      const auto [first_bin, start] = pages_[next_page_];
      for (int64_t i = 0; i < kPageWords && IsFiniteBin(first_bin); ++i) {
        if (words_[start + i] == 0) continue;
        if (std::ssize(out.bins) == most) return false;
        out.bins.push_back(first_bin + i);
        out.bin_counts.push_back(std::exchange(words_[start + i], 0));
      }
    }
    return true;
  }

  void Restart(int64_t group) {
    words_.clear();
    pages_.clear();
    indexes_.Restart(group);
  }

 private:
  struct Page {
    int64_t first_bin;
    uint32_t start;
  };

  // Counts values whose group goes up by `kStride` from one to the next.
  template <int64_t kStride>
  void Count(const std::byte* floats, int64_t count, int64_t group) {
    uint32_t* words = words_.data();
    const uint32_t* indexes = indexes_.At(group);
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t* index = words + indexes[kStride * i];
#pragma GCC unroll 4
      for (; i < count; ++i) {
        if constexpr (kStride != 0) index = words + indexes[i];
        const uint32_t half = UpperHalf(floats, i);
        const uint32_t page = index[half >> kPageBits];
        if (page == 0) [[unlikely]]
          break;
        ++words[page + half % kPageWords];
      }
      if (i < count) CountOnNewPage(group + kStride * i, UpperHalf(floats, i));
    }
  }

  void CountOnNewPage(int64_t group, uint32_t half) {
    const int64_t bin = group << kBinBits | half;
    uint32_t& index = *indexes_.At(group);
    if (index == 0) index = Allocate(kIndexWords);
    uint32_t& page = words_[index + (half >> kPageBits)];
    // Shared input may have changed since it was last read, so the page may be there after all.
    if (index != 0 && page == 0) {
      page = Allocate(kPageWords);
      if (page != 0) pages_.push_back({bin & -kPageWords, page});
    }
    if (page != 0) {
      ++words_[page + half % kPageWords];
    } else if (IsFiniteBin(bin)) {
      overflow_.push_back(bin);
    }
  }

  // Where that many zeros start, or 0 if there is no room.
  uint32_t Allocate(int64_t count) {
    const int64_t start = std::ssize(words_);
    if (start + count > capacity_) return 0;
    words_.resize(start + count);
    return static_cast<uint32_t>(start);
  }

  int64_t capacity_;
  // Pages of counts, and for each group an index of its pages. The first index stays empty, and
  // stands for those not yet made.
  std::vector<uint32_t> words_;
  Column<uint32_t> indexes_;
  std::vector<Page> pages_;
  size_t next_page_ = 0;
  std::vector<int64_t> overflow_;
};

Histogram::Histogram(const Grid& grid, int threads) : grid_(&grid) {
  const int64_t usual = std::max<int64_t>(1, grid.groups_per_band()) * kUsualGroupWords;
  const int64_t tables =
      std::clamp<int64_t>(kBudgetWords / usual, 1, std::min<int64_t>(threads, kMaxTables));
  const int64_t most = kIndexWords + std::min(grid.groups(), kBudgetWords) * kMostGroupWords;
  table_words_ = std::min(most, kBudgetWords / tables);
  may_overflow_ = table_words_ < most;
  tables_.assign(tables, Table(table_words_, grid.GroupsPerStep()));
}

Histogram::~Histogram() = default;

int64_t Histogram::max_step() const { return may_overflow_ ? kMaxOverflow : kMaxCounted; }

void Histogram::Add(const Engine::Impl& engine, const Source& source, int64_t first, int64_t end) {
  if (first >= end) return;
  const int64_t pieces = std::min(engine.PiecesFor(end - first), std::ssize(tables_));
  const int64_t length = Padded((end - first - 1) / pieces + 1);
  engine.ForEachPiece(pieces, [&](int64_t i) {
    tables_[i].Add(*grid_, source, first + i * length, std::min(end, first + (i + 1) * length));
  });
  position_ = end;
}

void Histogram::Take(int64_t most, Statistics& out) {
  for (Table& table : tables_) table.TakeOverflow(most, out);
  const int64_t open_group = grid_->FirstGroupFrom(position_);
  if (open_group == grid_->FirstGroupFrom(emptied_at_) && position_ - emptied_at_ < kMaxCounted)
    return;
  for (Table& table : tables_) {
    if (!table.TakePages(most, out)) return;
  }
  for (Table& table : tables_) table.Restart(open_group);
  emptied_at_ = position_;
}

int64_t Histogram::MemoryBound() const {
  // The list of pages adds up to a sixteenth, and a growing vector may have twice its size.
  const int64_t words = table_words_ + table_words_ / 16 + 2 * grid_->GroupsPerStep();
  return std::ssize(tables_) * words * int64_t{sizeof(uint32_t)} +
         (may_overflow_ ? 2 * kMaxOverflow * int64_t{sizeof(int64_t)} : 0);
}

}  // namespace quantwire::kernels
