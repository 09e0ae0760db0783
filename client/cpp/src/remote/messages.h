// The public structs to and from their Protobuf messages.

#pragma once

#include "quantwire/client.h"
#include "quantwire/kernels/encoding.h"
#include "quantwire/v1/quantizer.pb.h"

namespace quantwire::internal {

template <class Field, class Values>
void Assign(Field* field, const Values& values) {
  field->Assign(values.begin(), values.end());
}

template <class T>
std::vector<T> ToVector(const google::protobuf::RepeatedField<T>& field) {
  return {field.begin(), field.end()};
}

template <class T>
std::span<const T> AsSpan(const google::protobuf::RepeatedField<T>& field) {
  return {field.data(), static_cast<size_t>(field.size())};
}

v1::Encoding ToProto(const Encoding& encoding);
v1::Normalization ToProto(const Normalization& normalization);
v1::Parameters ToProto(const kernels::Parameters& parameters);

kernels::Parameters FromProto(const v1::Parameters& message);
Encoding FromProto(const v1::Encoding& message);
ResultHeader FromProto(const v1::ResultHeader& message);
Report FromProto(const v1::Report& message);
Capabilities FromProto(const v1::GetCapabilitiesResponse& message);

}  // namespace quantwire::internal
