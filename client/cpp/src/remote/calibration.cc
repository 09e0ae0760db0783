// Observe and Calibrate.

#include "client/cpp/src/remote/remote.h"
#include "client/cpp/src/remote/upload.h"
#include "client/cpp/src/statistics.h"

namespace quantwire::internal {
namespace {

// What a group and a bin take in a CalibrateRequest.
constexpr int64_t kBytesPerGroupAndBin = 32;

absl::Status ObserveOnce(Lane lane, Replica& replica, const Input& input, Statistics& statistics,
                         Call& call) {
  ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
  ASSIGN_OR_RETURN(const auto shared,
                   SharedLane::Open(lane, replica, *capabilities, input.data, std::nullopt, call));
  Rpc rpc(replica, call);
  Upload upload(input, capabilities->limits, shared.get(), rpc, call);

  v1::ObserveRequest request;
  v1::ObserveHeader& header = *request.mutable_header();
  RETURN_IF_ERROR(upload.Describe(header));
  if (statistics.axis) header.set_axis(*statistics.axis);
  if (statistics.block_size) header.set_block_size(*statistics.block_size);
  Assign(header.mutable_block_shape(), statistics.block_shape);
  header.set_range_only(statistics.range_only);

  statistics.min.clear();
  statistics.max.clear();
  BinSum histogram;
  v1::ObserveResponse reply;
  Reply parsed(reply);
  std::optional<v1::ObserveReport> report;
  const auto receive = [&] {
    const v1::Statistics& part = reply.statistics();
    if (part.bins_size() != part.bin_counts_size()) {
      return absl::DataLossError("the server sent bins without their counts");
    }
    Append(statistics.min, part.min());
    Append(statistics.max, part.max());
    histogram.Add(AsSpan(part.bins()), AsSpan(part.bin_counts()));
    if (shared && reply.released()) shared->Release();
    if (reply.has_report()) report = reply.report();
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(rpc.Stream(
      "/quantwire.v1.Quantizer/Observe", [&] { return upload.Next(request); }, parsed, receive));
  if (!report) return absl::DataLossError("the server ended the call without a report");
  if (shared) shared->Succeed();
  histogram.WriteTo(statistics);
  statistics.parameter_shape = ToVector(report->parameter_shape());
  statistics.count = report->count();
  statistics.nan_count = report->nan_count();
  statistics.infinite_count = report->infinite_count();
  return absl::OkStatus();
}

}  // namespace

absl::Status Remote::Observe(const Input& input, Statistics& statistics, Call& call) {
  return connection_->Retry(call, [&](Replica& replica) {
    return ObserveOnce(connection_->lane(), replica, input, statistics, call);
  });
}

absl::StatusOr<Encoding> Remote::Calibrate(const Calibration& calibration, Call& call) {
  v1::CalibrateRequest request;
  *request.mutable_target() = ToProto(calibration.target);
  if (!calibration.source.dtype.empty()) *request.mutable_source() = ToProto(calibration.source);
  request.set_method(calibration.options.method);
  if (calibration.options.percentile) request.set_percentile(*calibration.options.percentile);
  request.set_allow_empty(calibration.allow_empty);

  return CalibrateInParts(calibration, [&](const NextPart& next) -> absl::StatusOr<Encoding> {
    v1::CalibrateResponse reply;
    RETURN_IF_ERROR(connection_->Retry(call, [&](Replica& replica) -> absl::Status {
      ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
      const kernels::Statistics part =
          next(capabilities->limits.max_message_size / kBytesPerGroupAndBin);
      v1::Statistics& message = *request.mutable_statistics();
      Assign(message.mutable_min(), part.min);
      Assign(message.mutable_max(), part.max);
      Assign(message.mutable_bins(), part.bins);
      Assign(message.mutable_bin_counts(), part.bin_counts);
      return Rpc(replica, call).Unary("/quantwire.v1.Quantizer/Calibrate", request, reply);
    }));
    return FromProto(reply.encoding());
  });
}

}  // namespace quantwire::internal
