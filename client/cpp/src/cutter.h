// Cuts one tensor into pieces within a backend's limits: its data, and ahead of that the parameter
// arrays that are too long for the header.

#pragma once

#include <string>
#include <vector>

#include "client/cpp/src/input.h"
#include "quantwire/client.h"
#include "quantwire/kernels/encoding.h"

namespace quantwire::internal {

class Cutter {
 public:
  // The next values of one array, or the next `size` bytes of the data.
  struct Piece {
    kernels::Parameters source, target;
    int64_t offset = 0;
    int64_t size = 0;
  };

  Cutter(const Input& input, const Capabilities::Limits& limits, Call& call);

  // The encodings for the header, with their short arrays. The others join `streamed`.
  absl::StatusOr<Encoding> DescribeSource() { return Describe(input_.source, false); }
  absl::StatusOr<Encoding> DescribeTarget(const Side& target) { return Describe(target, true); }
  const std::vector<std::string>& streamed() const { return streamed_; }

  // The most bytes of data or parameters inside one message.
  int64_t message_size() const { return message_size_; }

  // With up to `most` bytes of data.
  absl::StatusOr<Piece> Next(int64_t most);
  bool done() const { return ArraysSent() && offset_ >= input_.data.size(); }

 private:
  struct StreamedArray {
    const Feed* feed;
    bool of_target;
    int index;
    int64_t count;
    int64_t sent = 0;
  };

  absl::StatusOr<Encoding> Describe(const Side& side, bool of_target);
  bool ArraysSent() const;
  // The values of `array` that must have been sent before the data up to `end`.
  int64_t Due(const StreamedArray& array, int64_t end) const;

  const Input& input_;
  const Capabilities::Limits limits_;
  Call& call_;
  const int64_t message_size_;
  const double elements_per_byte_;
  std::vector<std::string> streamed_;
  std::vector<StreamedArray> arrays_;
  int64_t offset_ = 0;
};

}  // namespace quantwire::internal
