#include "kernels/plan/shape.h"

#include <algorithm>
#include <string>

#include "kernels/engine/errors.h"

namespace quantwire::kernels {
namespace {

// Leaves room in 64 bits for any type's bytes, and for rounding them up.
constexpr int64_t kMaxElements = int64_t{1} << 59;

int64_t CountBlocks(int64_t length, int64_t block) {
  if (block == 0) return 1;
  return length == 0 ? 0 : (length - 1) / block + 1;
}

absl::Status CheckShape(const std::vector<int64_t>& shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("shape ", Show(shape), " has ", shape.size(), " axes, but may have at most ",
                   kMaxRank);
  }
  int64_t elements = 1;
  for (const int64_t length : shape) {
    if (length < 0) return Invalid("shape is ", Show(shape), ", but lengths must be 0 or more");
    if (length > kMaxElements / elements) {
      return Invalid("shape ", Show(shape), " overflows: its lengths may multiply to at most 2^59");
    }
    elements *= std::max<int64_t>(length, 1);
  }
  return absl::OkStatus();
}

// The block length on each axis.
absl::StatusOr<std::vector<int64_t>> PlanBlocks(const Granularity& granularity,
                                                const std::string& prefix,
                                                const std::vector<int64_t>& shape) {
  const auto& [axis, block_size, block_shape] = granularity;
  const int64_t rank = std::ssize(shape);
  if (!block_shape.empty()) {
    if (axis || block_size) {
      return Invalid(prefix, "block_shape is given with axis or block_size; give one or the other");
    }
    if (block_shape.size() != shape.size() || std::ranges::min(block_shape) < 0) {
      return Invalid(prefix, "block_shape is ", Show(block_shape), ", but shape ", Show(shape),
                     " needs ", rank, " lengths, each 1 or more, or 0 for the whole axis");
    }
    return block_shape;
  }
  if (block_size && *block_size <= 0) {
    return Invalid(prefix, "block_size is ", *block_size, ", but must be 1 or more");
  }
  if (block_size && !axis) {
    return Invalid(prefix, "block_size is ", *block_size, ", but ", prefix,
                   "axis does not say which axis the blocks run along");
  }
  std::vector<int64_t> blocks(rank, block_size ? 1 : 0);
  if (axis) {
    if (*axis < -rank || *axis >= rank) {
      return Invalid(
          prefix, "axis is ", *axis, ", but shape ", Show(shape),
          rank == 0 ? " has no axes" : absl::StrCat(" allows ", -rank, " to ", rank - 1));
    }
    blocks[(*axis + rank) % rank] = block_size.value_or(1);
  }
  return blocks;
}

}  // namespace

absl::StatusOr<std::vector<Extent>> PlanExtents(const Input& input) {
  const std::vector<int64_t>& shape = input.shape;
  RETURN_IF_ERROR(CheckShape(shape));
  for (const auto& [name, values] : {std::pair("begin", &input.begin), {"size", &input.size}}) {
    if (!values->empty() && values->size() != shape.size()) {
      return Invalid(name, " is ", Show(*values), ", but shape ", Show(shape), " needs ",
                     shape.size(), " values");
    }
  }
  std::vector<Extent> extents;
  extents.reserve(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t begin = input.begin.empty() ? 0 : input.begin[i];
    if (begin < 0 || begin > shape[i]) {
      return Invalid("begin[", i, "] is ", begin, ", but shape ", Show(shape), " allows 0 to ",
                     shape[i]);
    }
    const int64_t size = input.size.empty() ? shape[i] - begin : input.size[i];
    if (size < 0 || size > shape[i] - begin) {
      return Invalid("size[", i, "] is ", size, ", but from begin ", begin, " shape ", Show(shape),
                     " allows 0 to ", shape[i] - begin);
    }
    extents.push_back({shape[i], begin, size});
  }
  return extents;
}

std::vector<int64_t> ShapeOf(const std::vector<Extent>& extents) {
  std::vector<int64_t> shape(extents.size());
  std::ranges::transform(extents, shape.begin(), &Extent::full);
  return shape;
}

int64_t ElementsOf(const std::vector<Extent>& extents) {
  int64_t elements = 1;
  for (const Extent& extent : extents) elements *= extent.full;
  return elements;
}

absl::StatusOr<Grouping> PlanGrouping(const Granularity& granularity, const std::string& prefix,
                                      const std::vector<Extent>& extents, const Limits& limits) {
  const std::vector<int64_t> shape = ShapeOf(extents);
  const absl::StatusOr<std::vector<int64_t>> blocks = PlanBlocks(granularity, prefix, shape);
  if (!blocks.ok()) return blocks.status();

  Grouping grouping{.grid = Grid(extents, *blocks)};
  if (granularity.axis && !granularity.block_size) {
    grouping.parameter_shape = {grouping.grid.groups()};
    grouping.description = absl::StrCat("axis ", *granularity.axis, " of shape ", Show(shape));
  } else if (granularity.axis || !granularity.block_shape.empty()) {
    for (size_t i = 0; i < shape.size(); ++i) {
      grouping.parameter_shape.push_back(CountBlocks(shape[i], (*blocks)[i]));
    }
    grouping.description = absl::StrCat("shape ", Show(shape), " in blocks of ", Show(*blocks));
  }
  if (grouping.grid.groups_per_band() > limits.max_parameters) {
    return LimitError(
        "max_parameters",
        absl::StrCat(grouping.description, " has ", grouping.grid.groups_per_band(),
                     " groups open at once, but max_parameters is ", limits.max_parameters));
  }
  return grouping;
}

}  // namespace quantwire::kernels
