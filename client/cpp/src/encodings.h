// What the client's sources need to know of encodings: their arrays, and their names.

#pragma once

#include <array>
#include <cstdint>

#include "kernels/plan/names.h"
#include "quantwire/encoding.h"

namespace quantwire::internal {

// The parameter arrays always come in this order. Each value takes four bytes.
inline constexpr std::array kArrayNames = {"scale", "multiplier", "zero_point",  "offset",
                                           "min",   "max",        "tensor_scale"};
inline constexpr int64_t kValueSize = 4;

// Calls `visit(index, arrays...)` with each array of one or more structs that have them all.
template <class Visit, class... Structs>
void ForEachArray(const Visit& visit, Structs&... structs) {
  visit(0, structs.scale...);
  visit(1, structs.multiplier...);
  visit(2, structs.zero_point...);
  visit(3, structs.offset...);
  visit(4, structs.min...);
  visit(5, structs.max...);
  visit(6, structs.tensor_scale...);
}

inline constexpr auto kMoveArray = [](int, auto& to, auto& from) { to = std::move(from); };

// All but the parameter arrays, with the names canonical.
inline Encoding OutlineOf(const Encoding& encoding) {
  return {.dtype = kernels::CanonicalType(encoding.dtype),
          .profile = kernels::CanonicalProfile(encoding.profile),
          .axis = encoding.axis,
          .block_size = encoding.block_size,
          .block_shape = encoding.block_shape,
          .clamp = encoding.clamp,
          .symmetric = encoding.symmetric,
          .saturate = encoding.saturate,
          .scale_dtype = kernels::CanonicalType(encoding.scale_dtype)};
}

inline Encoding Canonical(Encoding encoding) {
  Encoding canonical = OutlineOf(encoding);
  ForEachArray(kMoveArray, canonical, encoding);
  return canonical;
}

}  // namespace quantwire::internal
