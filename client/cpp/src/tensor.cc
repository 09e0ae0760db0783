#include "quantwire/tensor.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/src/job.h"
#include "client/cpp/src/scale_types.h"

namespace quantwire {
namespace {

static_assert(std::endian::native == std::endian::little, "values are sent as they lie in memory");

struct PackedType {
  const char* name;
  int bits;
  bool is_signed = false;
  bool first_is_high = false;
  bool padded_rows = false;
};

constexpr PackedType kPackedTypes[] = {
    {"int4", 4, true}, {"uint4", 4},         {"int2", 2, true},       {"uint2", 2},
    {"mxfp4", 4},      {"float4_e2m1fn", 4}, {"nf4", 4, false, true}, {"bit", 1, false, true, true},
};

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

absl::StatusOr<std::vector<int8_t>> Tensor::Unpack() const {
  const PackedType* type = std::ranges::find(kPackedTypes, encoding.dtype, &PackedType::name);
  if (type == std::end(kPackedTypes)) {
    const auto name = [](std::string* out, const PackedType& t) { *out += t.name; };
    return absl::InvalidArgumentError(absl::StrCat("dtype is \"", encoding.dtype,
                                                   "\", but the types that unpack are ",
                                                   absl::StrJoin(kPackedTypes, ", ", name)));
  }
  const double count = internal::ElementsOf(shape);
  const double row =
      type->padded_rows && count > 0 && !shape.empty() ? static_cast<double>(shape.back()) : count;
  const double row_bytes = std::ceil(row * type->bits / 8);
  if ((count == 0 ? 0 : count / row * row_bytes) != static_cast<double>(data.size())) {
    return absl::InvalidArgumentError(absl::StrCat("data has ", data.size(),
                                                   " bytes, which do not hold ", type->name,
                                                   " of shape [", absl::StrJoin(shape, ", "), "]"));
  }
  const int mask = (1 << type->bits) - 1;
  const int sign = type->is_signed ? 1 << (type->bits - 1) : 0;
  const bool first_is_high = type->first_is_high && encoding.profile != "faiss";
  const size_t flip = first_is_high ? 8 - type->bits : 0;
  std::vector<int8_t> codes(static_cast<size_t>(count));
  const auto row_length = static_cast<size_t>(row);
  for (size_t i = 0, bit = 0; i < codes.size(); bit = (bit + 7) / 8 * 8) {
    for (const size_t end = i + row_length; i < end; ++i, bit += type->bits) {
      const int code = std::to_integer<int>(data[bit / 8]) >> (bit % 8 ^ flip) & mask;
      codes[i] = static_cast<int8_t>((code ^ sign) - sign);
    }
  }
  return codes;
}

absl::StatusOr<std::string> Tensor::ToBytes() const {
  v1::QuantizedTensor message;
  internal::Assign(message.mutable_shape(), shape);
  *message.mutable_encoding() = internal::ToProto(encoding);
  if (const internal::ScaleType* type = internal::FindScaleType(encoding.scale_dtype)) {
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
  Encoding encoding = internal::FromProto(message->encoding());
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
