// The parameter arrays that an encoding can have, and one way to go through anything that holds a
// member for each of them.
//
//   ForEachArray([](Array array, Supply supply, auto& values) { ... }, side.supply, parameters);

#pragma once

#include <cstdint>

namespace quantwire::kernels {

enum class Array : uint8_t { kScale, kMultiplier, kZeroPoint, kOffset, kMin, kMax };

inline const char* NameOf(Array array) {
  constexpr const char* kNames[] = {"scale", "multiplier", "zero_point", "offset", "min", "max"};
  return kNames[static_cast<int>(array)];
}

// As Parameters is for vectors.
template <class OfFloats, class OfIntegers = OfFloats>
struct PerArray {
  OfFloats scale{};
  OfFloats multiplier{};
  OfIntegers zero_point{};
  OfFloats offset{};
  OfFloats min{};
  OfFloats max{};
};

template <class Visit, class... Holders>
void ForEachArray(Visit visit, Holders&&... holders) {
  visit(Array::kScale, holders.scale...);
  visit(Array::kMultiplier, holders.multiplier...);
  visit(Array::kZeroPoint, holders.zero_point...);
  visit(Array::kOffset, holders.offset...);
  visit(Array::kMin, holders.min...);
  visit(Array::kMax, holders.max...);
}

// Where an array comes from.
enum class Supply : uint8_t { kAbsent, kInline, kStreamed, kComputed };

}  // namespace quantwire::kernels
