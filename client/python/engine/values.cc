#include "client/python/engine/values.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>

#include "quantwire/kernels/limits.h"

namespace quantwire::python {
namespace {

// Calls visit(name, field) for each field that Python has in the same form.
template <class Encoding, class Visit>
void ForEachPlainField(Encoding& encoding, const Visit& visit) {
  visit("dtype", encoding.dtype);
  visit("profile", encoding.profile);
  visit("axis", encoding.granularity.axis);
  visit("block_size", encoding.granularity.block_size);
  visit("block_shape", encoding.granularity.block_shape);
  visit("symmetric", encoding.symmetric);
  visit("saturate", encoding.saturate);
  visit("scale_dtype", encoding.scale_dtype);
}

kernels::Normalization ReadNormalization(nb::handle given) {
  if (given.is_none()) return {};
  return {.mean = ReadArray<float>(given.attr("mean")),
          .std = ReadArray<float>(given.attr("std")),
          .channel_axis = nb::cast<std::optional<int64_t>>(given.attr("channel_axis")),
          .unit_length = nb::cast<bool>(given.attr("unit_length"))};
}

// As ReportFields.
nb::tuple WriteReport(const kernels::Report& report) {
  static const nb::handle lane = PyUnicode_InternFromString("embedded");
  nb::object error = nb::none();
  if (report.error) {
    error =
        nb::module_::import_("quantwire._report")
            .attr("ErrorReport")(report.error->max_error, report.error->mse, report.error->sqnr);
  }
  return nb::make_tuple(
      report.count, report.clipped_low, report.clipped_high, report.nan_count, error, lane,
      report.overflow_count,
      report.warnings.empty() ? nb::tuple() : nb::tuple(nb::cast(report.warnings)));
}

}  // namespace

void Raise(const Failure& failure) {
  const absl::Status& status = failure.status;
  const nb::object error =
      nb::module_::import_("quantwire._errors")
          .attr("from_status")(status.raw_code(), std::string(status.message()),
                               kernels::LimitName(status));
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

kernels::Encoding ReadEncoding(const nb::dict& fields) {
  kernels::Encoding encoding;
  ForEachPlainField(encoding, [&]<class T>(const char* name, T& field) {
    if (fields.contains(name)) field = nb::cast<T>(fields[name]);
  });
  ForEachParameter([&]<class T>(const char* name, std::vector<T> kernels::Parameters::* member) {
    if (fields.contains(name)) encoding.parameters.*member = ReadArray<T>(fields[name]);
  });
  if (fields.contains("clamp")) {
    const auto [low, high] = nb::cast<std::pair<int32_t, int32_t>>(fields["clamp"]);
    encoding.clamp = {low, high};
  }
  return encoding;
}

kernels::Input ReadInput(nb::handle source) {
  using Integers = std::vector<int64_t>;
  return {.shape = nb::cast<Integers>(source.attr("shape")),
          .source = ReadEncoding(nb::cast<nb::dict>(source.attr("encoding").attr("__dict__"))),
          .begin = nb::cast<Integers>(source.attr("begin")),
          .size = nb::cast<Integers>(source.attr("size")),
          .normalization = ReadNormalization(source.attr("normalization"))};
}

nb::dict WriteParameters(const kernels::Parameters& parameters) {
  nb::dict arrays;
  ForEachParameter([&](const char* name, auto member) {
    if (!(parameters.*member).empty()) arrays[name] = WriteArray(parameters.*member);
  });
  return arrays;
}

nb::dict WriteFields(const kernels::Encoding& encoding) {
  nb::dict fields;
  ForEachPlainField(encoding, [&]<class T>(const char* name, const T& field) {
    if (field != T{}) fields[name] = field;
  });
  if (encoding.clamp) fields["clamp"] = nb::make_tuple(encoding.clamp->low, encoding.clamp->high);
  return fields;
}

nb::object WriteTensor(nb::handle tensor_class, nb::handle data, nb::handle shape,
                       nb::handle encoding, const kernels::Report& report) {
  static const std::array<nb::handle, 4> names = {
      PyUnicode_InternFromString("data"), PyUnicode_InternFromString("shape"),
      PyUnicode_InternFromString("encoding"), PyUnicode_InternFromString("_report_fields")};
  auto* type = reinterpret_cast<PyTypeObject*>(tensor_class.ptr());
  nb::object tensor = nb::steal(type->tp_new(type, nb::tuple().ptr(), nullptr));
  if (!tensor.is_valid()) throw nb::python_error();
  nb::setattr(tensor, names[0], data);
  nb::setattr(tensor, names[1], shape);
  nb::setattr(tensor, names[2], encoding);
  nb::setattr(tensor, names[3], WriteReport(report));
  return tensor;
}

}  // namespace quantwire::python
