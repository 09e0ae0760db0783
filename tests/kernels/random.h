// Seeded choices that come out the same with every standard library.

#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

namespace quantwire::kernels {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t Bits() { return engine_(); }
  bool OneIn(int64_t n) { return Between(1, n) == 1; }

  // Both ends included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Bits() % static_cast<uint64_t>(high - low + 1));
  }

  double Real(double low, double high) {
    return low + (high - low) * 0x1p-53 * static_cast<double>(Bits() >> 11);
  }

  // From 1 to `high`, with each order of magnitude as likely as the next.
  int64_t Size(int64_t high) {
    return static_cast<int64_t>(std::pow(static_cast<double>(high) + 1, Real(0, 0.999999)));
  }

  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Bits() % choices.size()];
  }

  template <class T>
  const T& Pick(const std::vector<T>& choices) {
    return choices[Bits() % choices.size()];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace quantwire::kernels
