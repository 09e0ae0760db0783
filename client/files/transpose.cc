#include "client/files/transpose.h"

#include <algorithm>
#include <vector>

#include "client/files/sources.h"
#include "client/files/stored_tensor.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

// The array moves in boxes that have runs of about this many elements in both files, so a box has
// at most its square. A power of two would put a box's columns on the same cache lines.
constexpr int64_t kRun = 1500;

Shape Reversed(const Shape& shape) { return {shape.rbegin(), shape.rend()}; }

// The extents that give a run of kRun elements in a row-major array.
Shape RunExtents(const Shape& shape) {
  Shape extents(shape.size());
  int64_t room = kRun;
  for (size_t axis = shape.size(); axis-- > 0;) {
    extents[axis] = std::min(shape[axis], room);
    room /= extents[axis];
  }
  return extents;
}

// Counts through the first `axes` of `index` in row-major order. False once it is back at 0.
bool Advance(Shape& index, const Shape& limits, size_t axes) {
  while (axes-- > 0) {
    if (++index[axes] < limits[axes]) return true;
    index[axes] = 0;
  }
  return false;
}

// Calls `move(element, part)` for each contiguous run of a box in a row-major array, with the part
// of the packed `box` that holds it.
template <class T, class Move>
absl::Status ForEachRun(const Shape& shape, const Shape& origin, const Shape& extents,
                        std::span<T> box, const Move& move) {
  size_t outer = shape.size() - 1;
  int64_t length = extents[outer];
  while (outer > 0 && extents[outer] == shape[outer]) length *= extents[--outer];
  Shape index(shape.size());
  do {
    int64_t element = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      element = element * shape[axis] + origin[axis] + index[axis];
    }
    RETURN_IF_ERROR(move(element, std::as_writable_bytes(box.first(length))));
    box = box.subspan(length);
  } while (Advance(index, extents, outer));
  return absl::OkStatus();
}

template <class T>
void TransposeBox(const Shape& extents, const T* columns, T* rows) {
  const size_t last = extents.size() - 1;
  const int64_t step = ElementCount(extents) / extents[last];
  Shape index(extents.size());
  do {
    int64_t first = 0;
    for (size_t axis = last; axis-- > 0;) first = first * extents[axis] + index[axis];
    for (int64_t i = 0; i < extents[last]; ++i) *rows++ = columns[first + i * step];
  } while (Advance(index, extents, last));
}

template <class T>
absl::Status TransposeAs(const File& from, int64_t offset, const Shape& shape, File& to,
                         const std::stop_token& stop) {
  const size_t rank = shape.size();
  Shape box = Reversed(RunExtents(Reversed(shape)));
  const Shape row_run = RunExtents(shape);
  Shape grid(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    box[axis] = std::max(box[axis], row_run[axis]);
    grid[axis] = (shape[axis] + box[axis] - 1) / box[axis];
  }
  std::vector<T> columns(ElementCount(box));
  std::vector<T> rows(columns.size());
  const auto read = [&](int64_t element, MutableBytes part) {
    return from.Read(offset + element * sizeof(T), part);
  };
  const auto write = [&](int64_t element, Bytes part) {
    return to.Write(element * sizeof(T), part);
  };

  Shape cell(rank);
  Shape origin(rank);
  Shape extents(rank);
  do {
    RETURN_IF_ERROR(CheckRunning(stop));
    for (size_t axis = 0; axis < rank; ++axis) {
      origin[axis] = cell[axis] * box[axis];
      extents[axis] = std::min(box[axis], shape[axis] - origin[axis]);
    }
    // A column-major array is a row-major one with its axes reversed.
    RETURN_IF_ERROR(
        ForEachRun(Reversed(shape), Reversed(origin), Reversed(extents), std::span(columns), read));
    TransposeBox(extents, columns.data(), rows.data());
    RETURN_IF_ERROR(ForEachRun(shape, origin, extents, std::span(rows), write));
  } while (Advance(cell, grid, rank));
  return absl::OkStatus();
}

}  // namespace

absl::Status Transpose(const File& from, int64_t offset, const Shape& shape, int item_size,
                       File& to, const std::stop_token& stop) {
  if (item_size == 1) return TransposeAs<uint8_t>(from, offset, shape, to, stop);
  if (item_size == 2) return TransposeAs<uint16_t>(from, offset, shape, to, stop);
  if (item_size == 4) return TransposeAs<uint32_t>(from, offset, shape, to, stop);
  return TransposeAs<uint64_t>(from, offset, shape, to, stop);
}

}  // namespace quantwire::files
