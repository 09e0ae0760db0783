#include "quantwire/client.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/backend.h"
#include "client/cpp/src/statistics.h"
#include "common/status_macros.h"

namespace quantwire {
namespace {

using internal::Backend;
using internal::Call;
using internal::Input;
using internal::Side;

template <class Options>
absl::StatusOr<Call> Begin(const Backend& backend, const Options& options) {
  RETURN_IF_ERROR(backend.CheckProcess());
  return Call(options);
}

bool Overlap(Bytes a, Bytes b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

// A server that lacks the field would ignore it, though it refuses the one type that takes it.
absl::Status CheckTensorScale(const char* name, const Side& side) {
  if (side.arrays.back().size() == 0 || side.outline.dtype == "nvfp4") return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      name, ".tensor_scale is given, but ", side.outline.dtype, " takes none; only nvfp4 does"));
}

bool CanReadTwice(const Input& input) {
  return !input.data.once() && std::ranges::none_of(input.source.arrays, &internal::Feed::once);
}

// The parameters that the backend would have computed, had the groups fitted in its memory.
absl::StatusOr<Encoding> ComputeParameters(Backend& backend, const Input& input,
                                           const Encoding& target, Call& call) {
  Statistics statistics{.axis = target.axis,
                        .block_size = target.block_size,
                        .block_shape = target.block_shape,
                        .range_only = true};
  RETURN_IF_ERROR(backend.Observe(input, statistics, call));
  Encoding source = input.source.outline;
  if (input.normalized()) source.dtype = "float32";
  return backend.Calibrate({.statistics = statistics,
                            .target = internal::Canonical(target),
                            .source = std::move(source),
                            .options = {},
                            .allow_empty = true},
                           call);
}

// Whether a float target without a scale has one computed, or takes the values as they are.
enum class Scaling { kComputed, kNone };

template <class TensorOrSource>
absl::StatusOr<Tensor> ConvertWith(Backend& backend, const TensorOrSource& tensor,
                                   const Encoding& target, Scaling scaling,
                                   const ConvertOptions& options, const TensorSink& sink = {},
                                   const ParameterStreams<Source>* target_streams = nullptr) {
  ASSIGN_OR_RETURN(Call call, Begin(backend, options));
  const Input input(tensor, options.begin, options.size, options.normalization);
  const Side given(target, target_streams);
  RETURN_IF_ERROR(CheckTensorScale("source", input.source));
  RETURN_IF_ERROR(CheckTensorScale("target", given));
  if (options.out && Overlap(*options.out, input.data.memory())) {
    return absl::InvalidArgumentError("out overlaps the input");
  }
  internal::Delivery result(sink, options.out, input.data.size());
  const auto convert = [&](const Side& side) {
    return backend.Convert({input, side, scaling == Scaling::kNone, options}, result, call);
  };

  if (absl::Status status = convert(given); !status.ok()) {
    if (!internal::RefusedBy(status, "max_group_span")) return status;
    if (!CanReadTwice(input)) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the source can be read only once, so the scales must be given: ", status.message()));
    }
    ASSIGN_OR_RETURN(const Encoding calibrated, ComputeParameters(backend, input, target, call));
    RETURN_IF_ERROR(convert(Side(calibrated)));
    RETURN_IF_ERROR(result.AddParameters(calibrated));
  }
  return std::move(result).Take(target);
}

absl::Status AtTensor(size_t position, const absl::Status& status) {
  absl::Status named(status.code(), absl::StrCat("tensor ", position, ": ", status.message()));
  status.ForEachPayload([&](auto url, const absl::Cord& value) { named.SetPayload(url, value); });
  return named;
}

absl::StatusOr<std::vector<Tensor>> ConvertMany(Backend& backend, const std::vector<Tensor>& xs,
                                                const std::vector<Encoding>& targets,
                                                Scaling scaling, const ManyOptions& options) {
  ASSIGN_OR_RETURN(Call call, Begin(backend, options));
  if (targets.size() != 1 && targets.size() != xs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", targets.size(), " targets for ", xs.size(),
                     " tensors, but there must be one, or one for each"));
  }
  std::vector<internal::Item> items;
  items.reserve(xs.size());
  for (const Tensor& x : xs)
    items.push_back({&x, &targets[targets.size() == 1 ? 0 : items.size()]});

  std::vector<Tensor> results;
  results.reserve(items.size());
  const auto rest = [&] { return std::span(items).subspan(results.size()); };
  while (!rest().empty()) {
    ASSIGN_OR_RETURN(
        internal::Together together,
        backend.ConvertTogether(rest(), scaling == Scaling::kNone, options.measure_error, call));
    std::ranges::move(together.results, std::back_inserter(results));
    for (const internal::Item& item : rest().first(together.alone)) {
      absl::StatusOr<Tensor> result = ConvertWith(backend, *item.x, *item.target, scaling,
                                                  {.measure_error = options.measure_error,
                                                   .timeout = call.deadline - absl::Now(),
                                                   .stop = options.stop});
      if (!result.ok()) return AtTensor(results.size(), result.status());
      results.push_back(*std::move(result));
    }
  }
  return results;
}

template <class TensorOrSource>
absl::StatusOr<Statistics> ObserveWith(Backend& backend, const TensorOrSource& tensor,
                                       const ObserveOptions& options) {
  ASSIGN_OR_RETURN(Call call, Begin(backend, options));
  Statistics statistics{.axis = options.axis,
                        .block_size = options.block_size,
                        .block_shape = options.block_shape,
                        .range_only = options.range_only};
  const Input input(tensor, options.begin, options.size, options.normalization);
  RETURN_IF_ERROR(CheckTensorScale("source", input.source));
  RETURN_IF_ERROR(backend.Observe(input, statistics, call));
  return statistics;
}

Scaling ScalingOf(const Target& target) {
  return target.cast ? Scaling::kNone : Scaling::kComputed;
}

}  // namespace

absl::StatusOr<Tensor> Client::Quantize(const Tensor& x, const Encoding& target,
                                        const ConvertOptions& options) const {
  return ConvertWith(*backend_, x, target, Scaling::kComputed, options);
}

absl::StatusOr<Tensor> Client::Dequantize(const Tensor& q, const std::string& dtype,
                                          const ConvertOptions& options) const {
  return ConvertWith(*backend_, q, {.dtype = dtype}, Scaling::kNone, options);
}

absl::StatusOr<Tensor> Client::Requantize(const Tensor& q, const Encoding& target,
                                          const ConvertOptions& options) const {
  return ConvertWith(*backend_, q, target, Scaling::kComputed, options);
}

absl::StatusOr<Tensor> Client::Cast(const Tensor& x, const Encoding& target,
                                    const ConvertOptions& options) const {
  return ConvertWith(*backend_, x, target, Scaling::kNone, options);
}

absl::StatusOr<std::vector<Tensor>> Client::QuantizeMany(const std::vector<Tensor>& xs,
                                                         const std::vector<Encoding>& targets,
                                                         const ManyOptions& options) const {
  return ConvertMany(*backend_, xs, targets, Scaling::kComputed, options);
}

absl::StatusOr<std::vector<Tensor>> Client::DequantizeMany(const std::vector<Tensor>& qs,
                                                           const std::vector<std::string>& dtypes,
                                                           const ManyOptions& options) const {
  std::vector<Encoding> targets;
  targets.reserve(dtypes.size());
  for (const std::string& dtype : dtypes) targets.push_back({.dtype = dtype});
  return ConvertMany(*backend_, qs, targets, Scaling::kNone, options);
}

absl::StatusOr<Tensor> Client::Convert(const TensorSource& input, const Target& target,
                                       const TensorSink& sink,
                                       const ConvertOptions& options) const {
  return ConvertWith(*backend_, input, target.encoding, ScalingOf(target), options, sink,
                     &target.parameters);
}

absl::StatusOr<Tensor> Client::Convert(const Tensor& input, const Target& target,
                                       const TensorSink& sink,
                                       const ConvertOptions& options) const {
  return ConvertWith(*backend_, input, target.encoding, ScalingOf(target), options, sink,
                     &target.parameters);
}

absl::StatusOr<Statistics> Client::Observe(const Tensor& x, const ObserveOptions& options) const {
  return ObserveWith(*backend_, x, options);
}

absl::StatusOr<Statistics> Client::Observe(const TensorSource& input,
                                           const ObserveOptions& options) const {
  return ObserveWith(*backend_, input, options);
}

absl::StatusOr<Encoding> Client::Calibrate(const Statistics& statistics, const Encoding& target,
                                           const CalibrateOptions& options) const {
  ASSIGN_OR_RETURN(Call call, Begin(*backend_, options));
  RETURN_IF_ERROR(internal::CheckArrays(statistics));
  RETURN_IF_ERROR(CheckTensorScale("target", Side(target)));
  ASSIGN_OR_RETURN(Encoding grouped,
                   internal::WithGroupsOf(statistics, internal::Canonical(target)));
  // A backend may take the groups in parts, of which one has no finite value where the whole has.
  const bool any_value = !std::ranges::equal(statistics.min, statistics.max, std::greater());
  return backend_->Calibrate({.statistics = statistics,
                              .target = std::move(grouped),
                              .source = {},
                              .options = options,
                              .allow_empty = any_value},
                             call);
}

absl::StatusOr<Buffer> Client::Empty(int64_t size, const CallOptions& options) const {
  if (size < 0) {
    return absl::InvalidArgumentError(absl::StrCat("size is ", size, ", but must be 0 or more"));
  }
  ASSIGN_OR_RETURN(Call call, Begin(*backend_, options));
  return backend_->Empty(size, call);
}

absl::StatusOr<Capabilities> Client::GetCapabilities(const CallOptions& options) const {
  ASSIGN_OR_RETURN(Call call, Begin(*backend_, options));
  return backend_->GetCapabilities(call);
}

absl::Status Client::Health(const CallOptions& options) const {
  ASSIGN_OR_RETURN(Call call, Begin(*backend_, options));
  return backend_->Health(call);
}

}  // namespace quantwire
