#include "server/rpc/translate.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/status_macros.h"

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

// Takes out of `streamed` the name of a field that older servers lack.
absl::Status TakeName(const std::string& field, bool given, std::vector<std::string>& streamed) {
  const bool named = std::erase(streamed, field) != 0;
  if (named == given) return absl::OkStatus();
  return absl::InvalidArgumentError(
      named ? "streamed names " + field + ", but the header has none"
            : field + " is given, but streamed must name it, so that an older server refuses it");
}

kernels::Normalization ReadNormalization(const v1::Normalization& from) {
  return {
      .mean = ToVector(from.mean()),
      .std = ToVector(from.std()),
      .channel_axis = from.has_channel_axis() ? std::optional(from.channel_axis()) : std::nullopt,
      .unit_length = from.unit_length()};
}

// For ConvertHeader and ObserveHeader.
template <class Message>
absl::StatusOr<kernels::Input> ReadInput(const Message& from) {
  kernels::Input to{.shape = ToVector(from.shape()),
                    .source = Read(from.source()),
                    .begin = ToVector(from.begin()),
                    .size = ToVector(from.size()),
                    .streamed = {from.streamed().begin(), from.streamed().end()},
                    .normalization = ReadNormalization(from.normalization())};
  RETURN_IF_ERROR(TakeName("normalization", from.has_normalization(), to.streamed));
  return to;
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
  ASSIGN_OR_RETURN(kernels::Input input, ReadInput(from));
  RETURN_IF_ERROR(TakeName("importance", !from.importance().empty(), input.streamed));
  return kernels::Conversion{.input = std::move(input),
                             .target = Read(from.target()),
                             .cast = from.cast(),
                             .measure_error = from.measure_error(),
                             .importance = ToVector(from.importance())};
}

absl::StatusOr<kernels::Observation> Read(const v1::ObserveHeader& from) {
  ASSIGN_OR_RETURN(kernels::Input input, ReadInput(from));
  return kernels::Observation{std::move(input), ReadGranularity(from), from.range_only()};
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
