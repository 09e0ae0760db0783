#include "quantwire/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/src/input.h"
#include "kernels/formats/format.h"
#include "kernels/plan/profiles.h"
#include "quantwire/kernels/catalog.h"

namespace quantwire {
namespace {

static_assert(std::endian::native == std::endian::little, "values are sent as they lie in memory");

// How a type narrower than a byte lies in its bytes; `bits` is 0 for any other.
kernels::Packing PackingOf(const std::string& dtype, const std::string& profile_name) {
  const kernels::Format* type = kernels::FindFormat(kernels::kScalarLoops, dtype);
  const auto* profile =
      std::ranges::find(kernels::kProfiles, profile_name, &kernels::Profile::name);
  if (type == nullptr) return {};
  return type->packing(profile != std::end(kernels::kProfiles) && profile->low_bit_first);
}

}  // namespace

absl::StatusOr<std::vector<int8_t>> Tensor::Unpack() const {
  const Encoding names = internal::OutlineOf(encoding);
  std::vector<kernels::TypeInfo> packed = kernels::ListTypes();
  std::erase_if(packed, [](const auto& each) { return PackingOf(each.name, "").bits == 0; });
  const auto type = std::ranges::find(packed, names.dtype, &kernels::TypeInfo::name);
  if (type == packed.end()) {
    const auto name = [](std::string* out, const auto& each) { *out += each.name; };
    return absl::InvalidArgumentError(absl::StrCat("dtype is \"", encoding.dtype,
                                                   "\", but the types that unpack are ",
                                                   absl::StrJoin(packed, ", ", name)));
  }
  const kernels::Packing packing = PackingOf(names.dtype, names.profile);
  const double count = internal::ElementsOf(shape);
  const double row =
      type->padded_rows && count > 0 && !shape.empty() ? static_cast<double>(shape.back()) : count;
  const double row_bytes = std::ceil(row * packing.bits / 8);
  if ((count == 0 ? 0 : count / row * row_bytes) != static_cast<double>(data.size())) {
    return absl::InvalidArgumentError(absl::StrCat("data has ", data.size(),
                                                   " bytes, which do not hold ", type->name,
                                                   " of shape [", absl::StrJoin(shape, ", "), "]"));
  }
  const int mask = (1 << packing.bits) - 1;
  const int sign = packing.sign_extend ? 1 << (packing.bits - 1) : 0;
  const size_t flip = packing.high_first ? 8 - packing.bits : 0;
  std::vector<int8_t> codes(static_cast<size_t>(count));
  const auto row_length = static_cast<size_t>(row);
  for (size_t i = 0, bit = 0; i < codes.size(); bit = (bit + 7) / 8 * 8) {
    for (const size_t end = i + row_length; i < end; ++i, bit += packing.bits) {
      const int code = std::to_integer<int>(data[bit / 8]) >> (bit % 8 ^ flip) & mask;
      codes[i] = static_cast<int8_t>((code ^ sign) - sign);
    }
  }
  return codes;
}

}  // namespace quantwire
