#include "client/cpp/src/input.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace quantwire::internal {

absl::Status Feed::Read(int64_t offset, MutableBytes into, Call& call) const {
  if (into.empty()) return absl::OkStatus();
  if (source_ == nullptr) {
    std::memcpy(into.data(), memory_.data() + offset, into.size());
    return absl::OkStatus();
  }
  if (!source_->read) return absl::InvalidArgumentError("a source has a size but no `read`");
  call.spent |= source_->once;
  return source_->read(offset, into);
}

Side::Side(const Encoding& encoding, const ParameterStreams<Source>* streams)
    : outline(OutlineOf(encoding)) {
  const auto from_memory = [&](int index, const auto& values) {
    arrays[index] = Feed(std::as_bytes(std::span(values)));
  };
  const auto from_source = [&](int index, const Source& source) {
    if (source.size != 0) arrays[index] = Feed(source);
  };
  ForEachArray(from_memory, encoding);
  if (streams != nullptr) ForEachArray(from_source, *streams);
}

Input::Input(const Tensor& tensor, const Shape& begin, const Shape& size,
             const Normalization& normalization)
    : shape(tensor.shape),
      begin(begin),
      size(size),
      normalization(normalization),
      source(tensor.encoding),
      data(tensor.data) {}

Input::Input(const TensorSource& tensor, const Shape& begin, const Shape& size,
             const Normalization& normalization)
    : shape(tensor.shape),
      begin(begin),
      size(size),
      normalization(normalization),
      source(tensor.encoding, &tensor.parameters),
      data(tensor.data) {}

double ElementsOf(std::span<const int64_t> shape) {
  double count = 1;
  for (const int64_t length : shape) count *= length < 0 ? NAN : static_cast<double>(length);
  return count;
}

double Input::SliceFraction(double elements) const {
  double stride = Count();
  if (!(elements < stride)) return 1;
  double fraction = 0;
  double share = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto whole = static_cast<double>(shape[axis]);
    const double first = axis < begin.size() ? static_cast<double>(begin[axis]) : 0;
    const double length = axis < size.size() ? static_cast<double>(size[axis]) : whole - first;
    if (length <= 0) return 1;
    stride /= whole;
    share /= length;
    const double index = std::floor(elements / stride);
    elements -= index * stride;
    fraction += share * std::clamp(index - first, 0.0, length);
    if (index < first || index >= first + length) break;
  }
  return fraction;
}

}  // namespace quantwire::internal
