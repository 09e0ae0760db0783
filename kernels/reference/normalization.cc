#include "kernels/reference/normalization.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace quantwire::reference {
namespace {

void Standardize(std::vector<float>& values, const Shape& shape,
                 const kernels::Normalization& normalization) {
  kernels::Encoding by_channel{.dtype = "float32"};
  if (!shape.empty()) by_channel.granularity.axis = normalization.channel_axis.value_or(-1);
  const Groups channels = FindGroups(shape, by_channel);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto pick = [&](const std::vector<float>& array, float otherwise) {
      return array.empty() ? otherwise : array[array.size() == 1 ? 0 : channels.of[i]];
    };
    values[i] = (values[i] - pick(normalization.mean, 0)) / pick(normalization.std, 1);
  }
}

double SumOfSquares(std::span<const float> vector) {
  double sums[16] = {};
  for (size_t i = 0; i < vector.size(); ++i) sums[i % 16] += double{vector[i]} * vector[i];
  for (int half = 8; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) sums[i] += sums[i + half];
  }
  return sums[0];
}

void BringToUnitLength(std::span<float> vector) {
  const double sum = SumOfSquares(vector);
  if (sum == 0) return;
  for (float& x : vector) {
    x = std::isfinite(sum) ? static_cast<float>(x * (1 / std::sqrt(sum)))
                           : std::numeric_limits<float>::quiet_NaN();
  }
}

}  // namespace

bool Normalizes(const kernels::Normalization& normalization) {
  return !normalization.mean.empty() || !normalization.std.empty() || normalization.unit_length;
}

std::vector<float> Normalize(std::vector<float> values, const Shape& shape,
                             const kernels::Normalization& normalization) {
  if (!normalization.mean.empty() || !normalization.std.empty()) {
    Standardize(values, shape, normalization);
  }
  for (size_t i = 0; normalization.unit_length && i < values.size(); i += shape.back()) {
    BringToUnitLength(std::span(values).subspan(i, shape.back()));
  }
  return values;
}

}  // namespace quantwire::reference
