// A tensor as the `QuantizedTensor` message.

#include <climits>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/encodings.h"
#include "client/cpp/src/remote/messages.h"
#include "client/cpp/src/scale_types.h"
#include "quantwire/tensor.h"

namespace quantwire {
namespace {

// The scales as values of `type`, or nothing if that would change one.
std::string Narrow(const std::vector<float>& scales, const internal::ScaleType& type) {
  std::string bytes;
  bytes.reserve(scales.size() * type.size);
  for (const float scale : scales) {
    const uint32_t code = type.narrow(scale);
    const float back = type.widen(code);
    if (back != scale && !(std::isnan(back) && std::isnan(scale))) return {};
    bytes.append(reinterpret_cast<const char*>(&code), type.size);
  }
  return bytes;
}

}  // namespace

absl::StatusOr<std::string> Tensor::ToBytes() const {
  v1::QuantizedTensor message;
  internal::Assign(message.mutable_shape(), shape);
  *message.mutable_encoding() = internal::ToProto(internal::Canonical(encoding));
  if (const internal::ScaleType* type = internal::FindScaleType(message.encoding().scale_dtype())) {
    message.set_narrow_scale(Narrow(encoding.scale, *type));
    if (!message.narrow_scale().empty()) message.mutable_encoding()->clear_scale();
  }
  constexpr size_t kTagAndLength = 6;
  if (const size_t size = message.ByteSizeLong() + kTagAndLength + data.size(); size > INT_MAX) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the tensor takes ", size, " bytes, but a message holds less than 2 GiB"));
  }
  message.mutable_data()->assign(values<char>().begin(), values<char>().end());
  return message.SerializeAsString();
}

absl::StatusOr<Tensor> Tensor::FromBytes(std::string_view bytes) {
  auto message = std::make_shared<v1::QuantizedTensor>();
  if (bytes.size() > INT_MAX ||
      !message->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      message->encoding().dtype().empty()) {
    return absl::InvalidArgumentError("the bytes are not a whole QuantizedTensor message");
  }
  Encoding encoding = internal::Canonical(internal::FromProto(message->encoding()));
  if (const std::string& narrow = message->narrow_scale(); !narrow.empty()) {
    const internal::ScaleType* type = internal::FindScaleType(encoding.scale_dtype);
    if (type == nullptr || narrow.size() % type->size != 0 || !encoding.scale.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("narrow_scale has ", narrow.size(),
                       " bytes, but must hold whole values of scale_dtype \"", encoding.scale_dtype,
                       "\" in place of encoding.scale"));
    }
    encoding.scale.reserve(narrow.size() / type->size);
    for (size_t at = 0; at < narrow.size(); at += type->size) {
      uint32_t code = 0;
      narrow.copy(reinterpret_cast<char*>(&code), type->size, at);
      encoding.scale.push_back(type->widen(code));
    }
  }
  return Tensor{.shape = internal::ToVector(message->shape()),
                .encoding = std::move(encoding),
                .data = std::as_bytes(std::span(message->data())),
                .owner = message};
}

}  // namespace quantwire
