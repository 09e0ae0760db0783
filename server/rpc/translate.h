// Copies between the proto's messages and the kernels' structs. Nothing is validated here but the
// words in `streamed` that name fields, which the kernels do not know.

#pragma once

#include "absl/status/statusor.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/kernels/observer.h"
#include "quantwire/v1/quantizer.pb.h"
#include "server/core/regions.h"

namespace quantwire::server {

// For the messages that have these fields: Encoding and Parameters.
template <class Message>
kernels::Parameters ReadParameters(const Message& from) {
  return {.scale = {from.scale().begin(), from.scale().end()},
          .multiplier = {from.multiplier().begin(), from.multiplier().end()},
          .zero_point = {from.zero_point().begin(), from.zero_point().end()},
          .offset = {from.offset().begin(), from.offset().end()},
          .min = {from.min().begin(), from.min().end()},
          .max = {from.max().begin(), from.max().end()},
          .tensor_scale = {from.tensor_scale().begin(), from.tensor_scale().end()}};
}

template <class Message>
void AppendParameters(const kernels::Parameters& from, Message& to) {
  to.mutable_scale()->Add(from.scale.begin(), from.scale.end());
  to.mutable_multiplier()->Add(from.multiplier.begin(), from.multiplier.end());
  to.mutable_zero_point()->Add(from.zero_point.begin(), from.zero_point.end());
  to.mutable_offset()->Add(from.offset.begin(), from.offset.end());
  to.mutable_min()->Add(from.min.begin(), from.min.end());
  to.mutable_max()->Add(from.max.begin(), from.max.end());
  to.mutable_tensor_scale()->Add(from.tensor_scale.begin(), from.tensor_scale.end());
}

// For Encoding and ObserveHeader.
template <class Message>
kernels::Granularity ReadGranularity(const Message& from) {
  kernels::Granularity to{.block_shape = {from.block_shape().begin(), from.block_shape().end()}};
  if (from.has_axis()) to.axis = from.axis();
  if (from.has_block_size()) to.block_size = from.block_size();
  return to;
}

kernels::Encoding Read(const v1::Encoding& from);

absl::StatusOr<kernels::Conversion> Read(const v1::ConvertHeader& from);
absl::StatusOr<kernels::Observation> Read(const v1::ObserveHeader& from);
kernels::Calibration Read(const v1::CalibrateRequest& from);
Span Read(const v1::SharedSpan& from);

void Write(const kernels::Encoding& from, v1::Encoding& to);
void Write(const kernels::Result& from, v1::ResultHeader& to);
void Write(const kernels::Report& from, v1::Report& to);
void Write(const kernels::Statistics& from, v1::Statistics& to);
void Write(const kernels::ObserveReport& from, v1::ObserveReport& to);
void Write(const Span& from, v1::SharedSpan& to);

}  // namespace quantwire::server
