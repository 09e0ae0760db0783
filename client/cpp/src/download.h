// Hands a result to the caller as it arrives. The same tensor always gives the same bytes, so a
// later attempt skips those that an earlier one delivered, and a sink never has to go back.

#pragma once

#include <array>
#include <optional>

#include "client/cpp/src/operations.h"
#include "client/cpp/src/shared_lane.h"
#include "common/wire.h"

namespace quantwire::internal {

class Download {
 public:
  explicit Download(const Conversion& conversion) : conversion_(conversion) {}

  // Begins an attempt.
  void Restart();
  // `data` stands for the field of that name, and `shared` is null on the stream lane.
  absl::Status Receive(v1::ConvertResponse& reply, const wire::Pieces& data, SharedLane* shared);
  // Ends an attempt that the server called a success.
  absl::Status CheckWhole() const;

  // The result, where the parameters came with the replies or were given.
  Tensor Take() &&;
  // The result, where the parameters were computed beforehand.
  absl::StatusOr<Tensor> Take(const Encoding& calibrated) &&;

 private:
  // How far this attempt has come in one stream of bytes, and how far any has.
  struct Progress {
    // The part of the next `bytes` that no attempt has seen.
    Bytes Fresh(Bytes bytes);

    int64_t position = 0;
    int64_t delivered = 0;
  };

  absl::Status Begin(const v1::ResultHeader& message);
  absl::Status AddData(Bytes bytes);
  absl::Status AddParameters(int index, Bytes bytes);

  const Conversion& conversion_;
  std::optional<ResultHeader> header_;
  std::optional<Report> report_;
  // Where the data goes, unless it has a sink.
  std::optional<Buffer> memory_;
  Progress data_;
  std::array<Progress, kArrayNames.size()> arrays_;
};

}  // namespace quantwire::internal
