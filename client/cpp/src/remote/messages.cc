#include "client/cpp/src/remote/messages.h"

namespace quantwire::internal {

namespace {

// These two take the arrays of a v1::Encoding or a v1::Parameters.
template <class Arrays, class Message>
void WriteArrays(const Arrays& arrays, Message& message) {
  Assign(message.mutable_scale(), arrays.scale);
  Assign(message.mutable_multiplier(), arrays.multiplier);
  Assign(message.mutable_zero_point(), arrays.zero_point);
  Assign(message.mutable_offset(), arrays.offset);
  Assign(message.mutable_min(), arrays.min);
  Assign(message.mutable_max(), arrays.max);
  Assign(message.mutable_tensor_scale(), arrays.tensor_scale);
}

template <class Arrays, class Message>
Arrays ReadArrays(const Message& message) {
  return {.scale = ToVector(message.scale()),
          .multiplier = ToVector(message.multiplier()),
          .zero_point = ToVector(message.zero_point()),
          .offset = ToVector(message.offset()),
          .min = ToVector(message.min()),
          .max = ToVector(message.max()),
          .tensor_scale = ToVector(message.tensor_scale())};
}

}  // namespace

v1::Encoding ToProto(const Encoding& encoding) {
  v1::Encoding message;
  message.set_dtype(encoding.dtype);
  message.set_profile(encoding.profile);
  if (encoding.axis) message.set_axis(*encoding.axis);
  if (encoding.block_size) message.set_block_size(*encoding.block_size);
  Assign(message.mutable_block_shape(), encoding.block_shape);
  if (encoding.clamp) {
    message.mutable_clamp()->set_low(encoding.clamp->low);
    message.mutable_clamp()->set_high(encoding.clamp->high);
  }
  if (encoding.symmetric) message.set_symmetric(*encoding.symmetric);
  if (encoding.saturate) message.set_saturate(*encoding.saturate);
  message.set_scale_dtype(encoding.scale_dtype);
  WriteArrays(encoding, message);
  return message;
}

v1::Normalization ToProto(const Normalization& normalization) {
  v1::Normalization message;
  Assign(message.mutable_mean(), normalization.mean);
  Assign(message.mutable_std(), normalization.std);
  if (normalization.channel_axis) message.set_channel_axis(*normalization.channel_axis);
  message.set_unit_length(normalization.unit_length);
  return message;
}

v1::Parameters ToProto(const kernels::Parameters& parameters) {
  v1::Parameters message;
  WriteArrays(parameters, message);
  return message;
}

kernels::Parameters FromProto(const v1::Parameters& message) {
  return ReadArrays<kernels::Parameters>(message);
}

Encoding FromProto(const v1::Encoding& message) {
  auto encoding = ReadArrays<Encoding>(message);
  encoding.dtype = message.dtype();
  encoding.profile = message.profile();
  encoding.block_shape = ToVector(message.block_shape());
  encoding.scale_dtype = message.scale_dtype();
  if (message.has_axis()) encoding.axis = message.axis();
  if (message.has_block_size()) encoding.block_size = message.block_size();
  if (message.has_clamp()) encoding.clamp = Clamp{message.clamp().low(), message.clamp().high()};
  if (message.has_symmetric()) encoding.symmetric = message.symmetric();
  if (message.has_saturate()) encoding.saturate = message.saturate();
  return encoding;
}

ResultHeader FromProto(const v1::ResultHeader& message) {
  return {.shape = ToVector(message.shape()),
          .encoding = FromProto(message.encoding()),
          .parameter_shape = ToVector(message.parameter_shape()),
          .byte_count = message.byte_count()};
}

Report FromProto(const v1::Report& message) {
  Report report{.count = message.count(),
                .clipped_low = message.clipped_low(),
                .clipped_high = message.clipped_high(),
                .nan_count = message.nan_count(),
                .overflow_count = message.overflow_count(),
                .warnings = {message.warnings().begin(), message.warnings().end()}};
  if (message.has_error()) {
    const v1::ErrorReport& error = message.error();
    report.error = ErrorReport{error.max_error(), error.mse(), error.sqnr()};
  }
  return report;
}

Capabilities FromProto(const v1::GetCapabilitiesResponse& message) {
  Capabilities capabilities;
  capabilities.version = message.version();
  capabilities.isa = message.isa();
  capabilities.threads = message.threads();
  for (const v1::TypeInfo& type : message.types()) {
    capabilities.types.push_back(
        {type.name(), type.unit_elements(), type.unit_bytes(), type.padded_rows()});
  }
  for (const v1::ProfileInfo& profile : message.profiles()) {
    capabilities.profiles.push_back({profile.name(), profile.covers()});
  }
  const v1::Limits& limits = message.limits();
  capabilities.limits = {.max_message_size = limits.max_message_size(),
                         .max_parameters = limits.max_parameters(),
                         .max_group_span = limits.max_group_span(),
                         .max_region_size = limits.max_region_size()};
  return capabilities;
}

}  // namespace quantwire::internal
