// All that planning needs to know of a tensor.

#pragma once

#include <string>

#include "quantwire/tensor.h"

namespace quantwire::models {

struct TensorInfo {
  std::string name{};
  std::string dtype{};
  // Row-major, so the length of a row comes last.
  Shape shape{};
  // What to call it in a message.
  std::string label{};
};

}  // namespace quantwire::models
