// Which elements a slice takes, and which group each element belongs to.

#pragma once

#include <cstdint>
#include <vector>

#include "quantwire/kernels/encoding.h"

namespace quantwire::reference {

using Shape = std::vector<int64_t>;

int64_t ElementCount(const Shape& shape);

Shape SliceShape(const kernels::Input& tensor);

// The position in the whole tensor of each element of its slice.
std::vector<int64_t> SlicePositions(const kernels::Input& tensor);

struct Groups {
  int64_t count = 1;
  // The group of the element at each position.
  std::vector<int64_t> of;
};

// By the encoding's granularity, or by the blocks that its type fixes.
Groups FindGroups(const Shape& shape, const kernels::Encoding& encoding);

}  // namespace quantwire::reference
