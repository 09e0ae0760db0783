// Calibrate.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "quantwire/kernels/limits.h"
#include "quantwire/kernels/observer.h"
#include "quantwire/v1/quantizer.pb.h"
#include "server/rpc/methods.h"
#include "server/rpc/session.h"
#include "server/rpc/translate.h"

namespace quantwire::server {
namespace {

// A bin's number has its group above this many bits.
constexpr int kGroupShift = 16;
// The search for the least error takes up to 50 microseconds a bin.
constexpr int64_t kBinsPerPart = 128;

// Methods that read the histogram may take seconds, so they take a few groups at a time.
class CalibrateSession : public Session {
 public:
  explicit CalibrateSession(State& state) : memory_(state.memory) {}

  bool busy() const override { return busy_; }
  bool bulk() const override { return true; }

  absl::Status Accept(const Pieces& message) override {
    v1::CalibrateRequest request;
    // Twice, since the result is about as large as the request.
    RETURN_IF_ERROR(memory_.Resize(2 * ParsedSize(message, *v1::CalibrateRequest::descriptor())));
    RETURN_IF_ERROR(Parse(message, request));
    busy_ = true;
    calibration_ = Read(request);
    const bool in_parts = (calibration_.method == "mse" || calibration_.method == "percentile") &&
                          std::ssize(calibration_.statistics.bins) > kBinsPerPart;
    if (in_parts) {
      // The quick method checks the statistics as a whole, so that errors count from their start.
      calibration_.method = "minmax";
      calibration_.percentile.reset();
    }
    ASSIGN_OR_RETURN(kernels::Encoding encoding, kernels::Calibrate(calibration_));
    groups_ = std::ssize(calibration_.statistics.min);
    next_group_ = groups_;
    if (in_parts) {
      statistics_ = std::move(calibration_.statistics);
      request.clear_statistics();
      calibration_ = Read(request);
      calibration_.allow_empty = true;
      // A zero point that stands for all groups is not to be repeated for each part.
      shares_zero_point_ = encoding.parameters.zero_point.size() == 1 && groups_ > 1;
      encoding.parameters = shares_zero_point_
                                ? kernels::Parameters{.zero_point = encoding.parameters.zero_point}
                                : kernels::Parameters{};
      next_group_ = 0;
    }
    Write(encoding, *response_.mutable_encoding());
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Reply>> Advance() override {
    for (const Turn turn; next_group_ < groups_;) {
      RETURN_IF_ERROR(CalibratePart());
      if (turn.over()) return std::nullopt;
    }
    busy_ = false;
    Reply reply = Serialize(response_);
    if (std::ssize(reply.head) <= kMaxReplySize) return reply;
    return kernels::LimitError("max_reply_size",
                               absl::StrCat("the parameters of ", groups_, " groups take ",
                                            reply.head.size(), " bytes, but max_reply_size is ",
                                            kMaxReplySize, ": ask for 131072 groups at a time"));
  }

 private:
  absl::Status CalibratePart() {
    const auto& [min, max, bins, counts] = statistics_;
    const auto first_bin_of = [this](int64_t group) {
      return std::ranges::lower_bound(statistics_.bins, group << kGroupShift) -
             statistics_.bins.begin();
    };
    const int64_t first = next_group_;
    const int64_t first_bin = first_bin_of(first);
    const int64_t last_bin = first_bin + kBinsPerPart - 1;
    next_group_ = last_bin < std::ssize(bins) ? (bins[last_bin] >> kGroupShift) + 1 : groups_;
    const int64_t end_bin = first_bin_of(next_group_);

    calibration_.statistics = {
        .min = {min.begin() + first, min.begin() + next_group_},
        .max = {max.begin() + first, max.begin() + next_group_},
        .bins = {bins.begin() + first_bin, bins.begin() + end_bin},
        .bin_counts = {counts.begin() + first_bin, counts.begin() + end_bin}};
    for (int64_t& bin : calibration_.statistics.bins) bin -= first << kGroupShift;
    absl::StatusOr<kernels::Encoding> part = kernels::Calibrate(calibration_);
    if (!part.ok()) {
      if (first == 0) return part.status();
      return {part.status().code(),
              absl::StrCat("counting from group ", first, ", ", part.status().message())};
    }
    if (shares_zero_point_) part->parameters.zero_point.clear();
    AppendParameters(part->parameters, *response_.mutable_encoding());
    return absl::OkStatus();
  }

  Quota::Share memory_;
  bool busy_ = false;
  bool shares_zero_point_ = false;
  // With the statistics of the part in hand.
  kernels::Calibration calibration_;
  kernels::Statistics statistics_;
  int64_t groups_ = 0;
  int64_t next_group_ = 0;
  v1::CalibrateResponse response_;
};

}  // namespace

std::unique_ptr<Session> OpenCalibrate(State& state) {
  return std::make_unique<CalibrateSession>(state);
}

}  // namespace quantwire::server
