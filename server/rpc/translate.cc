#include "server/rpc/translate.h"

#include <optional>
#include <vector>

namespace quantwire::server {
namespace {

template <class T>
void Append(const std::vector<T>& from, google::protobuf::RepeatedField<T>* to) {
  to->Add(from.begin(), from.end());
}

template <class T>
std::vector<T> ToVector(const google::protobuf::RepeatedField<T>& from) {
  return {from.begin(), from.end()};
}

}  // namespace

kernels::Encoding Read(const v1::Encoding& from) {
  kernels::Encoding to{.dtype = from.dtype(),
                       .profile = from.profile(),
                       .granularity = ReadGranularity(from),
                       .parameters = ReadParameters(from),
                       .scale_dtype = from.scale_dtype()};
  if (from.has_clamp()) to.clamp = {.low = from.clamp().low(), .high = from.clamp().high()};
  if (from.has_symmetric()) to.symmetric = from.symmetric();
  if (from.has_saturate()) to.saturate = from.saturate();
  return to;
}

absl::StatusOr<kernels::Conversion> Read(const v1::ConvertHeader& from) {
  kernels::Conversion to{.input = ReadInput(from),
                         .target = Read(from.target()),
                         .cast = from.cast(),
                         .measure_error = from.measure_error(),
                         .importance = ToVector(from.importance())};
  const bool named = std::erase(to.input.streamed, "importance") != 0;
  if (named != to.importance.empty()) return to;
  return absl::InvalidArgumentError(
      named ? "streamed names importance, but the header has none"
            : "importance is given, but streamed must name it, so that an older server refuses it");
}

kernels::Calibration Read(const v1::CalibrateRequest& from) {
  return {.statistics = {.min = ToVector(from.statistics().min()),
                         .max = ToVector(from.statistics().max()),
                         .bins = ToVector(from.statistics().bins()),
                         .bin_counts = ToVector(from.statistics().bin_counts())},
          .target = Read(from.target()),
          .method = from.method(),
          .allow_empty = from.allow_empty(),
          .percentile = from.has_percentile() ? std::optional(from.percentile()) : std::nullopt,
          .source = Read(from.source())};
}

Span Read(const v1::SharedSpan& from) { return {from.token(), from.offset(), from.size()}; }

void Write(const kernels::Encoding& from, v1::Encoding& to) {
  to.set_dtype(from.dtype);
  to.set_profile(from.profile);
  if (from.granularity.axis) to.set_axis(*from.granularity.axis);
  if (from.granularity.block_size) to.set_block_size(*from.granularity.block_size);
  Append(from.granularity.block_shape, to.mutable_block_shape());
  AppendParameters(from.parameters, to);
  if (from.clamp) {
    to.mutable_clamp()->set_low(from.clamp->low);
    to.mutable_clamp()->set_high(from.clamp->high);
  }
  if (from.symmetric) to.set_symmetric(*from.symmetric);
  if (from.saturate) to.set_saturate(*from.saturate);
  to.set_scale_dtype(from.scale_dtype);
}

void Write(const kernels::Result& from, v1::ResultHeader& to) {
  Append(from.shape, to.mutable_shape());
  Write(from.encoding, *to.mutable_encoding());
  Append(from.parameter_shape, to.mutable_parameter_shape());
  to.set_byte_count(from.byte_count);
}

void Write(const kernels::Report& from, v1::Report& to) {
  to.set_count(from.count);
  to.set_clipped_low(from.clipped_low);
  to.set_clipped_high(from.clipped_high);
  to.set_nan_count(from.nan_count);
  to.set_overflow_count(from.overflow_count);
  for (const std::string& warning : from.warnings) to.add_warnings(warning);
  if (from.error) {
    to.mutable_error()->set_max_error(from.error->max_error);
    to.mutable_error()->set_mse(from.error->mse);
    to.mutable_error()->set_sqnr(from.error->sqnr);
  }
}

void Write(const kernels::Statistics& from, v1::Statistics& to) {
  Append(from.min, to.mutable_min());
  Append(from.max, to.mutable_max());
  Append(from.bins, to.mutable_bins());
  Append(from.bin_counts, to.mutable_bin_counts());
}

void Write(const kernels::ObserveReport& from, v1::ObserveReport& to) {
  Append(from.parameter_shape, to.mutable_parameter_shape());
  to.set_count(from.count);
  to.set_nan_count(from.nan_count);
  to.set_infinite_count(from.infinite_count);
}

void Write(const Span& from, v1::SharedSpan& to) {
  to.set_token(from.token);
  to.set_offset(from.offset);
  to.set_size(from.size);
}

}  // namespace quantwire::server
