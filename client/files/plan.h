// What becomes of each tensor of one output file, decided before any byte is written.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/files/stored_tensor.h"

namespace quantwire::files {

struct Step {
  // Runs of its rows may be read from several threads at once.
  StoredTensor tensor{};
  // Null to copy the tensor as it is.
  std::shared_ptr<const Target> target{};
  // Why it is copied. It reads on from the name, as "is an embedding".
  std::string reason{};
  // For a model's folder, whose layout is not ours: the arrays that the result becomes, unless it
  // is one of floats. `connect` is given the sinks of those that do not come with their data.
  std::vector<StoredArray> arrays{};
  std::function<TensorSink(std::span<const Sink>)> connect{};
  // May refuse the report of the tensor, or of a run of its rows.
  std::function<absl::Status(const Report&)> check{};
  // Reads some of the tensor's importance: a weight for each column of each of its matrices.
  std::function<absl::StatusOr<std::vector<float>>(int64_t first, int64_t count)> importance{};
};

using Plan = std::vector<Step>;

}  // namespace quantwire::files
