#include "kernels/reference/groups.h"

#include <cstddef>
#include <functional>
#include <numeric>
#include <utility>

#include "kernels/reference/formats.h"

namespace quantwire::reference {
namespace {

// Numbers the elements of `shape` in row-major order. Along each axis an element's number so far is
// multiplied by `radix[axis]`, and `digit(axis, index)` is added.
template <class Digit>
std::vector<int64_t> Number(const Shape& shape, const Shape& radix, Digit digit) {
  std::vector<int64_t> numbers = {0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t> longer;
    longer.reserve(numbers.size() * shape[axis]);
    for (const int64_t number : numbers) {
      for (int64_t i = 0; i < shape[axis]; ++i) {
        longer.push_back(number * radix[axis] + digit(axis, i));
      }
    }
    numbers = std::move(longer);
  }
  return numbers;
}

// In `tile`, 0 stands for the whole axis.
Groups Tile(const Shape& shape, const Shape& tile) {
  Shape grid(shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (tile[axis] != 0) grid[axis] = shape[axis] / tile[axis] + (shape[axis] % tile[axis] != 0);
  }
  const auto digit = [&](size_t axis, int64_t i) { return tile[axis] == 0 ? 0 : i / tile[axis]; };
  return {ElementCount(grid), Number(shape, grid, digit)};
}

int64_t Begin(const kernels::Input& tensor, size_t axis) {
  return tensor.begin.empty() ? 0 : tensor.begin[axis];
}

}  // namespace

int64_t ElementCount(const Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape SliceShape(const kernels::Input& tensor) {
  if (!tensor.size.empty()) return tensor.size;
  Shape shape = tensor.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] -= Begin(tensor, axis);
  return shape;
}

std::vector<int64_t> SlicePositions(const kernels::Input& tensor) {
  return Number(SliceShape(tensor), tensor.shape,
                [&](size_t axis, int64_t i) { return Begin(tensor, axis) + i; });
}

Groups FindGroups(const Shape& shape, const kernels::Encoding& encoding) {
  const Family family = FindFormat(encoding.dtype).family;
  if (family == Family::kNf4) return Tile({ElementCount(shape)}, {64});
  if (family == Family::kMx) return Tile({ElementCount(shape)}, {32});
  if (family == Family::kNvfp4) return Tile({ElementCount(shape)}, {16});

  const kernels::Granularity& granularity = encoding.granularity;
  if (!granularity.block_shape.empty()) return Tile(shape, granularity.block_shape);
  Shape tile(shape.size(), granularity.block_size ? 1 : 0);
  if (granularity.axis) {
    const int64_t rank = std::ssize(shape);
    tile[(*granularity.axis + rank) % rank] = granularity.block_size.value_or(1);
  }
  return Tile(shape, tile);
}

}  // namespace quantwire::reference
