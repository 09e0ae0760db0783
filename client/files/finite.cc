#include "client/files/finite.h"

#include <cstring>

#include "common/status_macros.h"

namespace quantwire::files {
namespace {

template <class Word>
Word WordAt(Bytes bytes, int64_t at) {
  Word word;
  std::memcpy(&word, bytes.data() + at, sizeof word);
  return word;
}

// Looks at the exponents that lie whole in `bytes`.
bool AnyNonFinite(const GgmlType& type, int64_t offset, Bytes bytes) {
  const auto [at, count, mask] = type.exponents;
  for (int64_t block = -(offset % type.block_bytes); block < std::ssize(bytes);
       block += type.block_bytes) {
    for (int64_t word = block + at; word < block + at + 2 * count; word += 2) {
      if (word < 0 || word + 2 > std::ssize(bytes)) continue;
      if ((WordAt<uint16_t>(bytes, word) & mask) == mask) return true;
    }
  }
  return false;
}

// The same for whole runs of eight bytes of floats, which are nearly all that a model has. Adding
// one to an exponent of all ones, and to no other, carries into the sign.
bool AnyNonFiniteFloat(const GgmlType& type, Bytes bytes) {
  uint64_t masks = 0;
  for (int64_t word = type.exponents.at; word < 8; word += type.block_bytes) {
    masks |= uint64_t{type.exponents.mask} << 8 * word;
  }
  const uint64_t ones = masks & ~(masks << 1);
  uint64_t sums = 0;
#pragma GCC unroll 8
  for (int64_t at = 0; at < std::ssize(bytes); at += 8) {
    sums |= (WordAt<uint64_t>(bytes, at) & masks) + ones;
  }
  return (sums & (masks + ones)) != 0;
}

}  // namespace

absl::Status CheckFinite(const GgmlType& type, const Source& tensor, int64_t offset, Bytes bytes,
                         const absl::Status& fault) {
  if (type.exponents.count == 0 || bytes.empty()) return absl::OkStatus();
  if (offset % 2 != 0) {
    std::byte cut[2] = {{}, bytes[0]};
    RETURN_IF_ERROR(tensor.read(offset - 1, std::span(cut).first(1)));
    if (AnyNonFinite(type, offset - 1, cut)) return fault;
  }
  const int64_t head = std::min(-offset & 7, std::ssize(bytes));
  const int64_t body = type.quantized() ? 0 : (std::ssize(bytes) - head) & ~7;
  const bool found = body == 0 ? AnyNonFinite(type, offset, bytes)
                               : AnyNonFinite(type, offset, bytes.first(head)) ||
                                     AnyNonFiniteFloat(type, bytes.subspan(head, body)) ||
                                     AnyNonFinite(type, 0, bytes.subspan(head + body));
  return found ? fault : absl::OkStatus();
}

Source RefusingNonFinite(const GgmlType& type, Source tensor, absl::Status fault) {
  const int64_t size = tensor.size;
  return {size,
          [&type, tensor = std::move(tensor), fault = std::move(fault)](
              int64_t offset, MutableBytes into) -> absl::Status {
            RETURN_IF_ERROR(tensor.read(offset, into));
            return CheckFinite(type, tensor, offset, into, fault);
          }};
}

}  // namespace quantwire::files
