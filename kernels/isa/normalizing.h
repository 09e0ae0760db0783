// The loops that normalize float32 values. They take any count, and may write over their input.

#pragma once

#include <cstdint>

#include "kernels/isa/loops.h"
#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA {

inline float FloatAt(const void* array, int64_t i) { return Load<float>(At<float>(array, i)); }

inline void Standardize(const void* in, int64_t count, const float* mean, const float* std,
                        bool varying, float* out) {
  int64_t i = 0;
  if (varying) {
    for (; i + kLanes <= count; i += kLanes) {
      Store(out + i, (LoadFloats(in, i) - LoadFloats(mean, i)) / LoadFloats(std, i));
    }
    for (; i < count; ++i) out[i] = (FloatAt(in, i) - mean[i]) / std[i];
  } else {
    const Floats means = Splat(*mean);
    const Floats stds = Splat(*std);
    for (; i + kLanes <= count; i += kLanes) Store(out + i, (LoadFloats(in, i) - means) / stds);
    for (; i < count; ++i) out[i] = (FloatAt(in, i) - *mean) / *std;
  }
}

// The square of a float32 is exact in float64, and no sum of them overflows or underflows.
inline void AddSquares(const void* in, int64_t count, SquareSums& __restrict sums) {
  constexpr int64_t kCount = SquareSums::kCount;
  int64_t i = 0;
  for (; i + kCount <= count; i += kCount) {
    // Left as a loop, this is the one that vectorizes.
#pragma GCC unroll 1
    for (int64_t k = 0; k < kCount; ++k) {
      const double x = FloatAt(in, i + k);
      sums.partial[k] += x * x;
    }
  }
  for (int64_t k = 0; i + k < count; ++k) {
    const double x = FloatAt(in, i + k);
    sums.partial[k] += x * x;
  }
}

inline void DivideByLength(const void* in, int64_t count, const SquareSums& sums, float* out) {
  static_assert(SquareSums::kCount == 16);
  const double* s = sums.partial;
  const auto quarter = [&](int k) { return (s[k] + s[k + 8]) + (s[k + 4] + s[k + 12]); };
  const double sum = (quarter(0) + quarter(2)) + (quarter(1) + quarter(3));
  if (__builtin_isfinite(sum) == 0) {
    // The NaN that arithmetic would make has another sign on Arm than on x86.
    for (int64_t i = 0; i < count; ++i) out[i] = __builtin_nanf("");
    return;
  }
  const double factor = sum == 0 ? 1 : 1 / __builtin_sqrt(sum);
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(FloatAt(in, i) * factor);
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA
