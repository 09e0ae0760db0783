#include "client/files/rearranged.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>

#include "client/files/sources.h"
#include "client/files/transpose.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

// How many bytes of one side of a zip lie before `offset`.
int64_t BeforeInZip(int64_t offset, int64_t run, int side) {
  return offset / (2 * run) * run + std::clamp<int64_t>(offset % (2 * run) - side * run, 0, run);
}

// Calls `move(in_side, in_zip, size)` for the runs that make up `size` bytes of a side from
// `offset`. Both places count from the first of those bytes.
template <class Move>
void ForEachRunOfSide(int64_t offset, int64_t size, int64_t run, const Move& move) {
  int64_t length = run - offset % run;
  for (int64_t in_side = 0, in_zip = 0; in_side < size; length = run) {
    move(in_side, in_zip, std::min(length, size - in_side));
    in_side += length;
    in_zip += length + run;
  }
}

int64_t PlaceInZip(int64_t offset, int64_t run, int side) {
  return offset + (offset / run + side) * run;
}

class Transposer {
 public:
  Transposer(Source matrix, Shape shape, Scratch scratch)
      : matrix_(std::move(matrix)), shape_(std::move(shape)), scratch_(std::move(scratch)) {}

  absl::Status Read(int64_t offset, MutableBytes into) {
    const std::scoped_lock lock(mutex_);
    if (file_ == nullptr) {
      ASSIGN_OR_RETURN(file_, Write());
    }
    RETURN_IF_ERROR(file_->Read(offset, into));
    if (offset + std::ssize(into) == matrix_.size) file_.reset();
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::shared_ptr<File>> Write() const {
    ASSIGN_OR_RETURN(const auto from, File::Scratch(scratch_.beside));
    ASSIGN_OR_RETURN(auto to, File::Scratch(scratch_.beside));
    RETURN_IF_ERROR(Pour(matrix_, [&](Bytes bytes) { return from->Append(bytes); }, scratch_.stop));
    const auto item_size = static_cast<int>(matrix_.size / shape_[0] / shape_[1]);
    RETURN_IF_ERROR(Transpose(*from, 0, shape_, item_size, *to, scratch_.stop));
    return to;
  }

  const Source matrix_;
  // Of the result.
  const Shape shape_;
  const Scratch scratch_;
  std::mutex mutex_;
  std::shared_ptr<File> file_;
};

}  // namespace

Source RowSource(int64_t rows, int64_t row_size, ReadRows read) {
  const auto read_bytes = [row_size, read = std::move(read)](int64_t offset, MutableBytes into) {
    while (!into.empty()) {
      const int64_t skip = offset % row_size;
      int64_t size = std::ssize(into) / row_size * row_size;
      if (skip == 0 && size > 0) {
        RETURN_IF_ERROR(read(offset / row_size, size / row_size, into.first(size)));
      } else {
        std::vector<std::byte> row(row_size);
        RETURN_IF_ERROR(read(offset / row_size, 1, row));
        size = std::min(row_size - skip, std::ssize(into));
        std::memcpy(into.data(), &row[skip], size);
      }
      offset += size;
      into = into.subspan(size);
    }
    return absl::OkStatus();
  };
  return {.size = rows * row_size, .read = read_bytes};
}

Source Joined(std::vector<Source> parts) {
  const int64_t each = parts[0].size;
  const auto all = std::make_shared<const std::vector<Source>>(std::move(parts));
  const auto read = [all, each](int64_t offset, MutableBytes into) {
    while (!into.empty()) {
      const int64_t size = std::min(each - offset % each, std::ssize(into));
      RETURN_IF_ERROR((*all)[offset / each].read(offset % each, into.first(size)));
      offset += size;
      into = into.subspan(size);
    }
    return absl::OkStatus();
  };
  return {.size = each * std::ssize(*all), .read = read};
}

Source Zipped(Source even, Source odd, int64_t run) {
  const int64_t size = 2 * even.size;
  const auto read = [even = std::move(even), odd = std::move(odd), run](int64_t offset,
                                                                        MutableBytes into) {
    std::vector<std::byte> part;
    for (const int side : {0, 1}) {
      const int64_t first = BeforeInZip(offset, run, side);
      part.resize(BeforeInZip(offset + std::ssize(into), run, side) - first);
      if (part.empty()) continue;
      RETURN_IF_ERROR((side == 0 ? even : odd).read(first, part));
      std::byte* const zip = &into[PlaceInZip(first, run, side) - offset];
      ForEachRunOfSide(first, std::ssize(part), run, [&](int64_t from, int64_t to, int64_t count) {
        std::memcpy(zip + to, &part[from], count);
      });
    }
    return absl::OkStatus();
  };
  return {.size = size, .read = read};
}

Source Unzipped(Source both, int64_t run, int side) {
  const int64_t size = both.size / 2;
  const auto read = [both = std::move(both), run, side](int64_t offset, MutableBytes into) {
    if (into.empty()) return absl::OkStatus();
    const int64_t first = PlaceInZip(offset, run, side);
    const int64_t span = PlaceInZip(offset + std::ssize(into) - 1, run, side) + 1 - first;
    if (span == std::ssize(into)) return both.read(first, into);
    std::vector<std::byte> zip(span);
    RETURN_IF_ERROR(both.read(first, zip));
    ForEachRunOfSide(offset, std::ssize(into), run, [&](int64_t to, int64_t from, int64_t count) {
      std::memcpy(&into[to], &zip[from], count);
    });
    return absl::OkStatus();
  };
  return {.size = size, .read = read};
}

Source Transposed(Source matrix, int64_t rows, int64_t columns, Scratch scratch) {
  const int64_t size = matrix.size;
  auto all =
      std::make_shared<Transposer>(std::move(matrix), Shape{columns, rows}, std::move(scratch));
  return {.size = size, .read = [all = std::move(all)](int64_t offset, MutableBytes into) {
            return all->Read(offset, into);
          }};
}

}  // namespace quantwire::files
