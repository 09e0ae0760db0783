// The backend that servers stand behind. Each of its calls has its retries.

#pragma once

#include <memory>

#include "client/cpp/src/backend.h"
#include "client/cpp/src/remote/connection.h"
#include "client/cpp/src/remote/spread.h"

namespace quantwire::internal {

class Remote : public Backend {
 public:
  explicit Remote(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}

  absl::Status Convert(const Conversion& conversion, Delivery& result, Call& call) override;
  absl::StatusOr<Together> ConvertTogether(std::span<const Item> items, bool cast,
                                           bool measure_error, Call& call) override;
  absl::Status Observe(const Input& input, Statistics& statistics, Call& call) override;
  absl::StatusOr<Encoding> Calibrate(const Calibration& calibration, Call& call) override;
  absl::StatusOr<Capabilities> GetCapabilities(Call& call) override;
  absl::StatusOr<Buffer> Empty(int64_t size, Call& call) override;
  absl::Status Health(Call& call) override;

 private:
  const std::unique_ptr<Connection> connection_;
  BufferPool parts_{Spread::kPartSize};
};

}  // namespace quantwire::internal
