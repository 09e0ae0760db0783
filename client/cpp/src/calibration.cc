// Observe and Calibrate.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/src/operations.h"
#include "client/cpp/src/upload.h"

namespace quantwire {

absl::Status Statistics::Merge(const Statistics& other) {
  if (parameter_shape != other.parameter_shape || min.size() != other.min.size() ||
      max.size() != other.max.size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "statistics of shape [", absl::StrJoin(parameter_shape, ", "),
        "] do not merge with those of shape [", absl::StrJoin(other.parameter_shape, ", "), "]"));
  }
  for (size_t i = 0; i < min.size(); ++i) min[i] = std::min(min[i], other.min[i]);
  for (size_t i = 0; i < max.size(); ++i) max[i] = std::max(max[i], other.max[i]);
  count += other.count;
  nan_count += other.nan_count;
  infinite_count += other.infinite_count;
  return absl::OkStatus();
}

namespace internal {
namespace {

constexpr int64_t kMaxCalibratedGroups = 1 << 18;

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

  statistics.min.clear();
  statistics.max.clear();
  v1::ObserveResponse reply;
  std::optional<v1::ObserveReport> report;
  const auto receive = [&] {
    Append(statistics.min, reply.statistics().min());
    Append(statistics.max, reply.statistics().max());
    if (shared && reply.released()) shared->Release();
    if (reply.has_report()) report = reply.report();
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(rpc.Run(
      "/quantwire.v1.Quantizer/Observe", [&] { return upload.Next(request); }, reply, receive));
  if (!report) return absl::DataLossError("the server ended the call without a report");
  if (shared) shared->Succeed();
  statistics.parameter_shape = ToVector(report->parameter_shape());
  statistics.count = report->count();
  statistics.nan_count = report->nan_count();
  statistics.infinite_count = report->infinite_count();
  return absl::OkStatus();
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
                                   Call& call) {
  const int64_t groups = std::ssize(statistics.min);
  if (std::ssize(statistics.max) != groups) {
    return absl::InvalidArgumentError(absl::StrCat(
        "statistics.min has ", groups, " values, but statistics.max has ", statistics.max.size()));
  }
  v1::CalibrateRequest request;
  *request.mutable_target() = ToProto(target);
  if (!target.axis && !target.block_size && target.block_shape.empty()) {
    v1::Encoding& grouped = *request.mutable_target();
    if (statistics.axis) grouped.set_axis(*statistics.axis);
    if (statistics.block_size) grouped.set_block_size(*statistics.block_size);
    Assign(grouped.mutable_block_shape(), statistics.block_shape);
  }
  request.set_method(options.method);
  // One part may have no finite value where the whole has.
  request.set_allow_empty(options.allow_empty ||
                          !std::equal(statistics.min.begin(), statistics.min.end(),
                                      statistics.max.begin(), std::greater()));

  Encoding result;
  int64_t done = 0;
  do {
    int64_t count = 0;
    v1::CalibrateResponse reply;
    RETURN_IF_ERROR(connection.Retry(call, [&](Replica& replica) -> absl::Status {
      ASSIGN_OR_RETURN(const auto capabilities, replica.GetCapabilities(call));
      const int64_t fits = capabilities->limits.max_message_size / (4 * kValueSize);
      count = std::min(groups - done, std::clamp<int64_t>(fits, 2, kMaxCalibratedGroups));
      v1::Statistics& part = *request.mutable_statistics();
      Assign(part.mutable_min(), std::span(statistics.min).subspan(done, count));
      Assign(part.mutable_max(), std::span(statistics.max).subspan(done, count));
      return Unary(replica.channel(), call, "/quantwire.v1.Quantizer/Calibrate", request, reply);
    }));
    const v1::Encoding& part = reply.encoding();
    if (done == 0) {
      result = FromProto(part);
    } else {
      // An array that is shorter than its groups has one value for all of them, or none.
      const auto extend = [done](auto& array, const auto& more) {
        if (std::ssize(array) == done) Append(array, more);
      };
      extend(result.scale, part.scale());
      extend(result.multiplier, part.multiplier());
      extend(result.zero_point, part.zero_point());
      extend(result.offset, part.offset());
    }
    done += count;
  } while (done < groups);
  return result;
}

}  // namespace internal
}  // namespace quantwire
