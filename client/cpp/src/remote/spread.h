// Shares one dear conversion among servers. Blocks that hold their own scales do not depend on each
// other, so the tensor is cut into parts that are converted as tensors of their own, several at a
// time. The calling thread reads them and delivers their results, both in order.

#pragma once

#include <functional>
#include <optional>

#include "client/cpp/src/backend.h"

namespace quantwire::internal {

class Spread {
 public:
  // A part's input and result together. Its work then far outweighs its call.
  static constexpr int64_t kPartSize = 2 << 20;

  // Converts one part, with its retries. It is called from many threads.
  using ConvertPart = std::function<absl::Status(const Conversion&, Delivery&, Call&)>;

  // Nothing for a conversion that is cheap, small or invalid, or cannot be cut. Refers to it.
  static std::optional<Spread> Of(const Conversion& conversion);

  // `count_servers` is asked again and again, since a host name's servers are met by and by.
  absl::Status Run(const ConvertPart& convert, const std::function<int()>& count_servers,
                   BufferPool& buffers, Delivery& result, Call& call) const;

 private:
  struct Part;

  explicit Spread(const Conversion& conversion) : conversion_(conversion) {}

  int64_t RunsPerPart(int servers) const;
  // Fills `part` with runs from `first` on, and returns how many.
  absl::StatusOr<int64_t> Cut(int64_t first, int servers, BufferPool& buffers, Part& part,
                              Call& call) const;

  const Conversion& conversion_;
  ResultHeader header_;
  // The bytes of the input and of the result.
  int64_t total_size_ = 0;
  // A run is what cannot be cut: a row where columns have weights, and otherwise a block.
  int64_t run_length_ = 0;
  int64_t run_bytes_ = 0;
  int64_t run_count_ = 0;
  // This many runs share a row of weights.
  int64_t runs_per_matrix_ = 0;
};

}  // namespace quantwire::internal
