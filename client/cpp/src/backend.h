// Where a client's work is done: in this process (embedded.cc) or by servers (remote/). Arguments,
// the two passes for long groups, and results are the client's, and the same over both.

#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <span>
#include <vector>

#include "client/cpp/src/buffers.h"
#include "client/cpp/src/calibration.h"
#include "client/cpp/src/call.h"
#include "client/cpp/src/delivery.h"
#include "client/cpp/src/input.h"
#include "quantwire/client.h"

namespace quantwire::internal {

// Refers to its arguments.
struct Conversion {
  const Input& input;
  const Side& target;
  bool cast;
  const ConvertOptions& options;
};

// A tensor of a list, and its target.
struct Item {
  const Tensor* x;
  const Encoding* target;
};

// What became of the first items of a list: their results, or else how many have to go alone.
struct Together {
  std::vector<Tensor> results;
  size_t alone = 1;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual absl::Status Convert(const Conversion& conversion, Delivery& result, Call& call) = 0;
  // Fills in `statistics`, whose groups say what to observe.
  virtual absl::Status Observe(const Input& input, Statistics& statistics, Call& call) = 0;
  virtual absl::StatusOr<Encoding> Calibrate(const Calibration& calibration, Call& call) = 0;
  virtual absl::StatusOr<Capabilities> GetCapabilities(Call& call) = 0;

  // These have more to do only where there is a server.
  virtual absl::StatusOr<Together> ConvertTogether(std::span<const Item> /*items*/, bool /*cast*/,
                                                   bool /*measure_error*/, Call& /*call*/) {
    return Together();
  }
  virtual absl::StatusOr<Buffer> Empty(int64_t size, Call& /*call*/) { return Allocate(size); }
  virtual absl::Status Health(Call& call) { return call.Check(); }

  // A forked child has neither the threads nor the connections.
  absl::Status CheckProcess() const {
    if (getpid() == process_) return absl::OkStatus();
    return absl::FailedPreconditionError("a forked child cannot use its parent's client");
  }

 private:
  const pid_t process_ = getpid();
};

}  // namespace quantwire::internal
