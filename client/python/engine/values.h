// The kernels' values as Python has them. An encoding is the dict of the fields that are set, and
// an array is any C-contiguous buffer on the way in, and bytes on the way out.

#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstring>
#include <exception>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/encoding.h"

namespace quantwire::python {

namespace nb = nanobind;

// A status on its way to becoming the client's Error. It can be thrown without the GIL.
struct Failure : std::exception {
  explicit Failure(absl::Status failed) : status(std::move(failed)) {}
  absl::Status status;
};

inline void Check(const absl::Status& status) {
  if (!status.ok()) throw Failure(status);
}

template <class T>
T ValueOf(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Sets Python's current exception to the client's Error for `failure`.
void Raise(const Failure& failure);

// The memory of an object, which stays in place for as long as this lasts.
class Buffer {
 public:
  Buffer(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  const Py_buffer& view() const { return view_; }
  bool is_contiguous() const { return PyBuffer_IsContiguous(&view_, 'C') != 0; }

  kernels::MutableBytes bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

template <class T>
std::vector<T> ReadArray(nb::handle array) {
  const Buffer buffer(array, PyBUF_SIMPLE);
  std::vector<T> values(buffer.bytes().size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), buffer.bytes().data(), values.size() * sizeof(T));
  return values;
}

template <class T>
nb::bytes WriteArray(const std::vector<T>& values) {
  return nb::bytes(static_cast<const void*>(values.data()), values.size() * sizeof(T));
}

template <class T>
void Append(const std::vector<T>& more, std::vector<T>& values) {
  values.insert(values.end(), more.begin(), more.end());
}

// Calls visit(name, member) for each array of Parameters.
template <class Visit>
void ForEachParameter(const Visit& visit) {
  visit("scale", &kernels::Parameters::scale);
  visit("multiplier", &kernels::Parameters::multiplier);
  visit("zero_point", &kernels::Parameters::zero_point);
  visit("offset", &kernels::Parameters::offset);
  visit("min", &kernels::Parameters::min);
  visit("max", &kernels::Parameters::max);
  visit("tensor_scale", &kernels::Parameters::tensor_scale);
}

kernels::Encoding ReadEncoding(const nb::dict& fields);

// The shape, encoding, slice and normalization of a Source.
kernels::Input ReadInput(nb::handle source);

// The arrays that are not empty, by name.
nb::dict WriteParameters(const kernels::Parameters& parameters);

// All fields but the parameters.
nb::dict WriteFields(const kernels::Encoding& encoding);

// As result_tensor in _tensor.py.
nb::object WriteTensor(nb::handle tensor_class, nb::handle data, nb::handle shape,
                       nb::handle encoding, const kernels::Report& report);

}  // namespace quantwire::python
