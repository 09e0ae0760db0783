// The backend that calls the kernels in this process. It reads a tensor in memory where it lies and
// writes the result where it will stay; sources and sinks go through a buffer each.

#include <algorithm>
#include <new>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/backend.h"
#include "client/cpp/src/cutter.h"
#include "client/cpp/src/kernel_types.h"
#include "client/cpp/src/statistics.h"
#include "common/embedded_engine.h"
#include "common/status_macros.h"
#include "quantwire/kernels/catalog.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::internal {
namespace {

// Enough for the kernels to share among threads, and little enough to stay in the cache.
constexpr int64_t kBufferSize = 4 << 20;
// The most that is observed between two looks at the deadline.
constexpr int64_t kObservedAtOnce = 64 << 20;
constexpr int64_t kGroupsAtOnce = 1 << 16;

constexpr kernels::Limits kKernelLimits;
// The message size is a server's default, so that the same arrays go in the header.
constexpr Capabilities::Limits kLimits{.max_message_size = 64 << 20,
                                       .max_parameters = kKernelLimits.max_parameters,
                                       .max_group_span = kKernelLimits.max_group_span};

kernels::Input KernelInput(const Input& input, Encoding source, const Cutter& cutter) {
  const auto& [mean, std, channel_axis, unit_length] = input.normalization;
  return {.shape = input.shape,
          .source = ToKernels(std::move(source)),
          .begin = input.begin,
          .size = input.size,
          .streamed = cutter.streamed(),
          .normalization = {mean, std, channel_axis, unit_length}};
}

// Runs `work`, and gives its failures the form that a server's have.
template <class Work>
absl::Status Guarded(const Call& call, const Work& work) {
  RETURN_IF_ERROR(call.Check());
  try {
    const absl::Status status = work();
    const std::string limit = kernels::LimitName(status);
    return limit.empty() ? status : FromBackend({status.code(), status.message()}, limit);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
}

absl::Status CheckSize(const Input& input, int64_t needed) {
  if (input.data.size() == needed) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("data has ", input.data.size(),
                   " bytes, but the header's shape and source.dtype need ", needed));
}

// Calls `take(source_parameters, target_parameters, bytes)` for each piece of the input. Those from
// memory have up to `most` bytes.
template <class Take>
absl::Status ForEachPiece(const Input& input, Cutter& cutter, int64_t most, BufferPool& buffers,
                          Call& call, const Take& take) {
  const Bytes memory = input.data.memory();
  Buffer buffer;
  if (memory.empty()) {
    most = std::min(input.data.size(), kBufferSize);
    ASSIGN_OR_RETURN(buffer, buffers.Take(most));
  }
  do {
    ASSIGN_OR_RETURN(const Cutter::Piece piece, cutter.Next(std::max<int64_t>(most, 1)));
    if (memory.empty()) {
      RETURN_IF_ERROR(input.data.Read(piece.offset, buffer.data.first(piece.size), call));
    }
    RETURN_IF_ERROR(take(
        piece.source, piece.target,
        memory.empty() ? buffer.data.first(piece.size) : memory.subspan(piece.offset, piece.size)));
  } while (!cutter.done());
  return absl::OkStatus();
}

// Steps until `bytes` are used up, and delivers what they give.
absl::Status Drain(kernels::Converter& converter, Bytes bytes, MutableBytes buffer,
                   Delivery& result, const Call& call) {
  for (;;) {
    RETURN_IF_ERROR(call.Check());
    const MutableBytes room = result.room().value_or(buffer);
    ASSIGN_OR_RETURN(const kernels::Progress step, converter.Step(bytes, room));
    for (;;) {
      const kernels::Parameters taken = converter.TakeParameters(kGroupsAtOnce);
      if (taken == kernels::Parameters()) break;
      RETURN_IF_ERROR(result.AddParameters(taken));
      RETURN_IF_ERROR(call.Check());
    }
    RETURN_IF_ERROR(result.AddData(room.first(step.produced)));
    bytes = bytes.subspan(step.consumed);
    const bool whole = converter.input_left() == 0 && converter.output_left() == 0;
    if (whole || (step.consumed == 0 && step.produced == 0)) return absl::OkStatus();
  }
}

class Embedded : public Backend {
 public:
  explicit Embedded(kernels::Engine engine) : engine_(std::move(engine)) {}

  absl::Status Convert(const Conversion& conversion, Delivery& result, Call& call) override {
    return Guarded(call, [&] { return RunConverter(conversion, result, call); });
  }

  absl::Status Observe(const Input& input, Statistics& statistics, Call& call) override {
    return Guarded(call, [&] { return RunObserver(input, statistics, call); });
  }

  absl::StatusOr<Encoding> Calibrate(const Calibration& calibration, Call& call) override {
    return CalibrateInParts(calibration, [&](const NextPart& next) -> absl::StatusOr<Encoding> {
      RETURN_IF_ERROR(call.Check());
      ASSIGN_OR_RETURN(kernels::Encoding part,
                       kernels::Calibrate({.statistics = next(kMaxPartSize),
                                           .target = ToKernels(calibration.target),
                                           .method = calibration.options.method,
                                           .allow_empty = calibration.allow_empty,
                                           .percentile = calibration.options.percentile,
                                           .source = ToKernels(calibration.source)}));
      return FromKernels(std::move(part));
    });
  }

  absl::StatusOr<Capabilities> GetCapabilities(Call& call) override {
    RETURN_IF_ERROR(call.Check());
    Capabilities capabilities{
        QUANTWIRE_VERSION, std::string(engine_.isa()), engine_.threads(), {}, {}, kLimits};
    for (const kernels::TypeInfo& type : kernels::ListTypes()) {
      capabilities.types.push_back(
          {type.name, type.unit_elements, type.unit_bytes, type.padded_rows});
    }
    for (const kernels::ProfileInfo& profile : kernels::ListProfiles()) {
      capabilities.profiles.push_back({profile.name, profile.covers});
    }
    return capabilities;
  }

 private:
  absl::Status RunConverter(const Conversion& conversion, Delivery& result, Call& call) {
    const Input& input = conversion.input;
    Cutter cutter(input, kLimits, call);
    ASSIGN_OR_RETURN(Encoding source, cutter.DescribeSource());
    ASSIGN_OR_RETURN(Encoding target, cutter.DescribeTarget(conversion.target));
    // The kernels hold nothing back from a tensor that they get in one piece.
    kernels::Limits limits = kKernelLimits;
    if (!input.sliced() && cutter.streamed().empty()) {
      limits.max_group_span = std::max(limits.max_group_span, std::ssize(input.data.memory()));
    }
    ASSIGN_OR_RETURN(
        kernels::Converter converter,
        kernels::Converter::Create(engine_,
                                   {.input = KernelInput(input, std::move(source), cutter),
                                    .target = ToKernels(std::move(target)),
                                    .cast = conversion.cast,
                                    .measure_error = conversion.options.measure_error,
                                    .importance = conversion.options.importance},
                                   limits));
    RETURN_IF_ERROR(CheckSize(input, converter.input_left()));
    RETURN_IF_ERROR(result.Begin(FromKernels(converter.result())));
    Buffer buffer;
    if (!result.room()) {
      ASSIGN_OR_RETURN(buffer, buffers_.Take(std::min(converter.output_left(), kBufferSize)));
    }
    const auto take = [&](const auto& of_source, const auto& of_target, Bytes bytes) {
      RETURN_IF_ERROR(converter.PushParameters(of_source, of_target));
      return Drain(converter, bytes, buffer.data, result, call);
    };
    RETURN_IF_ERROR(ForEachPiece(input, cutter, input.data.size(), buffers_, call, take));
    ASSIGN_OR_RETURN(kernels::Report report, converter.Finish());
    return result.End(FromKernels(std::move(report)));
  }

  absl::Status RunObserver(const Input& input, Statistics& statistics, Call& call) {
    Cutter cutter(input, kLimits, call);
    ASSIGN_OR_RETURN(Encoding source, cutter.DescribeSource());
    ASSIGN_OR_RETURN(
        kernels::Observer observer,
        kernels::Observer::Create(engine_, {.input = KernelInput(input, std::move(source), cutter),
                                            .granularity = {statistics.axis, statistics.block_size,
                                                            statistics.block_shape},
                                            .range_only = statistics.range_only}));
    RETURN_IF_ERROR(CheckSize(input, observer.input_left()));
    BinSum histogram;
    const auto take = [&](const auto& of_source, const auto&, Bytes bytes) -> absl::Status {
      RETURN_IF_ERROR(observer.PushParameters(of_source));
      for (;;) {
        RETURN_IF_ERROR(call.Check());
        if (const kernels::Statistics part = observer.TakeStatistics(kGroupsAtOnce);
            !part.empty()) {
          Append(statistics.min, part.min);
          Append(statistics.max, part.max);
          histogram.Add(part.bins, part.bin_counts);
          continue;
        }
        if (bytes.empty()) return absl::OkStatus();
        ASSIGN_OR_RETURN(const size_t consumed, observer.Step(bytes));
        bytes = bytes.subspan(consumed);
      }
    };
    RETURN_IF_ERROR(ForEachPiece(input, cutter, kObservedAtOnce, buffers_, call, take));
    ASSIGN_OR_RETURN(kernels::ObserveReport report, observer.Finish());
    histogram.WriteTo(statistics);
    statistics.parameter_shape = std::move(report.parameter_shape);
    statistics.count = report.count;
    statistics.nan_count = report.nan_count;
    statistics.infinite_count = report.infinite_count;
    return absl::OkStatus();
  }

  const kernels::Engine engine_;
  BufferPool buffers_{kBufferSize};
};

}  // namespace
}  // namespace quantwire::internal

namespace quantwire {

absl::StatusOr<Client> Client::Embedded(const EmbeddedOptions& options) {
  ASSIGN_OR_RETURN(kernels::Engine engine, CreateEmbeddedEngine(options.threads));
  return Client(std::make_shared<internal::Embedded>(std::move(engine)));
}

}  // namespace quantwire
