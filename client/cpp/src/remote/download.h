// Passes the replies of one attempt on to the result.

#pragma once

#include <optional>
#include <utility>

#include "client/cpp/src/delivery.h"
#include "client/cpp/src/remote/messages.h"
#include "client/cpp/src/remote/shared_lane.h"
#include "common/status_macros.h"
#include "common/wire.h"

namespace quantwire::internal {

class Download {
 public:
  // `shared` is null on the stream lane.
  Download(Delivery& result, SharedLane* shared) : result_(result), shared_(shared) {}

  // `data` stands for the message's field of that name.
  absl::Status Receive(const v1::ConvertResponse& message, const wire::Pieces& data) {
    if (!std::exchange(begun_, true)) {
      if (!message.has_header()) return absl::DataLossError("the first reply has no header");
      RETURN_IF_ERROR(result_.Begin(FromProto(message.header())));
    }
    if (message.has_parameters()) {
      RETURN_IF_ERROR(result_.AddParameters(FromProto(message.parameters())));
    }
    if (shared_ != nullptr && message.has_shared_data()) {
      ASSIGN_OR_RETURN(const Bytes bytes, shared_->Resolve(message.shared_data()));
      RETURN_IF_ERROR(result_.AddData(bytes));
    }
    for (const Bytes piece : data) RETURN_IF_ERROR(result_.AddData(piece));
    if (shared_ != nullptr && message.released()) shared_->Release();
    if (message.has_report()) report_ = FromProto(message.report());
    return absl::OkStatus();
  }

  // Ends an attempt that the server called a success.
  absl::Status End() {
    if (!report_) return absl::DataLossError("the server ended the call without a report");
    report_->lane = shared_ != nullptr ? Lane::kShared : Lane::kStream;
    RETURN_IF_ERROR(result_.End(*std::move(report_)));
    if (shared_ != nullptr) shared_->Succeed();
    return absl::OkStatus();
  }

 private:
  Delivery& result_;
  SharedLane* shared_;
  bool begun_ = false;
  std::optional<Report> report_;
};

}  // namespace quantwire::internal
