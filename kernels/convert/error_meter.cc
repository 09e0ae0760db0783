#include "kernels/convert/error_meter.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace quantwire::kernels {

void ErrorMeter::Add(const Job& job, int64_t first, int64_t end) {
  const Side& target = job.plan.target;
  const Source result{
      job.source.loops, target, job.target_window, {target.format, job.out, job.out_origin}};
  TileDecoder before(job.source, first);
  TileDecoder after(result, first);
  ErrorMeter part;
  while (first < end) {
    const int64_t count =
        TileLength(std::min({end - first, before.FloatsRoom(), after.FloatsRoom(), kTile}));
    float values[kTile];
    float results[kTile];
    std::memcpy(values, before.Floats(count), count * sizeof(float));
    std::memcpy(results, after.Floats(count), count * sizeof(float));
    for (int64_t i = 0; i < count; ++i) {
      const double value = values[i];
      const double error = std::abs(results[i] - value);
      if (!std::isfinite(error)) continue;
      ++part.count_;
      part.largest_ = std::max(part.largest_, error);
      part.signal_ += value * value;
      part.noise_ += error * error;
    }
    first += count;
  }
  Merge(part);
}

void ErrorMeter::Merge(const ErrorMeter& other) {
  count_ += other.count_;
  largest_ = std::max(largest_, other.largest_);
  signal_ += other.signal_;
  noise_ += other.noise_;
}

ErrorReport ErrorMeter::report() const {
  if (noise_ == 0) return {.sqnr = std::numeric_limits<double>::infinity()};
  return {.max_error = largest_,
          .mse = noise_ / static_cast<double>(count_),
          .sqnr = 10 * std::log10(signal_ / noise_)};
}

}  // namespace quantwire::kernels
