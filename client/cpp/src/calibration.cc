// Observe and Calibrate.

#include <algorithm>

#include "client/cpp/src/operations.h"
#include "client/cpp/src/statistics.h"
#include "client/cpp/src/upload.h"

namespace quantwire::internal {
namespace {

// The most groups, and the most bins, in one CalibrateRequest; and the bytes that one of each
// takes.
constexpr int64_t kMaxPartSize = 1 << 17;
constexpr int64_t kBytesPerGroupAndBin = 32;

template <class T, class Values>
void Append(std::vector<T>& to, const Values& values) {
  to.insert(to.end(), values.begin(), values.end());
}

absl::Status ObserveOnce(Lane lane, Replica& replica, const Input& input, Statistics& statistics,
                         Call& call) {
  ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
  ASSIGN_OR_RETURN(const auto shared,
                   SharedLane::Open(lane, replica, *capabilities, input.data, std::nullopt, call));
  Rpc rpc(replica.channel(), call);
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

// Fills `part` with the groups from `first` on, as many as `most` groups and bins allow. It takes
// at least two, so that one value for each can be told from one value for all.
void CutPart(const Statistics& whole, std::span<const int64_t> bins, int64_t first, int64_t most,
             v1::Statistics& part) {
  const auto bin_at = [&](int64_t group) {
    return std::ranges::lower_bound(bins, group * kBinsPerGroup) - bins.begin();
  };
  const int64_t first_bin = bin_at(first);
  int64_t end = first + most;
  if (first_bin + most < std::ssize(bins))
    end = std::min(end, bins[first_bin + most] / kBinsPerGroup);
  end = std::min(std::max(end, first + 2), std::ssize(whole.min));

  Assign(part.mutable_min(), std::span(whole.min).subspan(first, end - first));
  Assign(part.mutable_max(), std::span(whole.max).subspan(first, end - first));
  const int64_t bin_count = bin_at(end) - first_bin;
  Assign(part.mutable_bins(), bins.subspan(first_bin, bin_count));
  Assign(part.mutable_bin_counts(), std::span(whole.bin_counts).subspan(first_bin, bin_count));
  for (int64_t& bin : *part.mutable_bins()) bin -= first * kBinsPerGroup;
}

}  // namespace

absl::StatusOr<Statistics> Observe(Connection& connection, const Input& input,
                                   Statistics statistics, Call& call) {
  RETURN_IF_ERROR(connection.Retry(call, [&](Replica& replica) {
    return ObserveOnce(connection.lane(), replica, input, statistics, call);
  }));
  return statistics;
}

absl::StatusOr<Encoding> Calibrate(Connection& connection, const Statistics& statistics,
                                   const Encoding& target, const CalibrateOptions& options,
                                   const v1::Encoding* source, Call& call) {
  RETURN_IF_ERROR(CheckArrays(statistics));
  v1::CalibrateRequest request;
  *request.mutable_target() = ToProto(target);
  if (!target.axis && !target.block_size && target.block_shape.empty()) {
    v1::Encoding& grouped = *request.mutable_target();
    if (statistics.axis) grouped.set_axis(*statistics.axis);
    if (statistics.block_size) grouped.set_block_size(*statistics.block_size);
    Assign(grouped.mutable_block_shape(), statistics.block_shape);
  }
  if (source != nullptr) *request.mutable_source() = *source;
  request.set_method(options.method);
  if (options.percentile) request.set_percentile(*options.percentile);
  // One part may have no finite value where the whole has.
  request.set_allow_empty(source != nullptr ||
                          !std::equal(statistics.min.begin(), statistics.min.end(),
                                      statistics.max.begin(), std::greater()));

  std::span<const int64_t> bins;
  if (options.method != "minmax") bins = statistics.bins;

  Encoding result;
  int64_t done = 0;
  do {
    v1::CalibrateResponse reply;
    RETURN_IF_ERROR(connection.Retry(call, [&](Replica& replica) -> absl::Status {
      ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
      const int64_t fits = capabilities->limits.max_message_size / kBytesPerGroupAndBin;
      CutPart(statistics, bins, done, std::min(fits, kMaxPartSize), *request.mutable_statistics());
      return Rpc(replica.channel(), call)
          .Unary("/quantwire.v1.Quantizer/Calibrate", request, reply);
    }));
    if (done == 0) {
      result = FromProto(reply.encoding());
    } else {
      // An array that is shorter than its groups has one value for all of them, or none.
      ForEachPair(result, FromProto(reply.encoding()), [done](auto& array, const auto& more) {
        if (std::ssize(array) == done) Append(array, more);
      });
    }
    done += request.statistics().min_size();
  } while (done < std::ssize(statistics.min));
  return result;
}

}  // namespace quantwire::internal
