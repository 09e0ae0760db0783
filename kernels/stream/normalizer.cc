#include "kernels/stream/normalizer.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "kernels/stream/tile_decoder.h"

namespace quantwire::kernels {
namespace {

// The values need not be aligned.
const void* SkipFloats(const void* values, int64_t count) {
  return static_cast<const std::byte*>(values) + count * int64_t{sizeof(float)};
}

}  // namespace

const float* Normalizer::Apply(const void* decoded, int64_t position, int64_t count) {
  const void* values = Standardize(decoded, position, count, normalized_);
  if (source_->side.normalization.reach.vector != 0) BringToUnitLength(values, position, count);
  std::fill(normalized_ + count, normalized_ + Padded(count),
            std::numeric_limits<float>::quiet_NaN());
  return normalized_;
}

const void* Normalizer::Standardize(const void* values, int64_t position, int64_t count,
                                    float* out) const {
  const NormalizationPlan& plan = source_->side.normalization;
  if (plan.mean.empty()) return values;
  const int64_t pairs = std::ssize(plan.mean);
  const bool varying = plan.run == 1;
  int64_t pair = position / plan.run % pairs;
  int64_t phase = position % plan.run;
  for (int64_t done = 0; done < count; phase = 0) {
    const int64_t length = std::min(count - done, varying ? pairs - pair : plan.run - phase);
    source_->loops.standardize(SkipFloats(values, done), length, &plan.mean[pair], &plan.std[pair],
                               varying, out + done);
    done += length;
    pair = varying || pair + 1 == pairs ? 0 : pair + 1;
  }
  return out;
}

void Normalizer::BringToUnitLength(const void* values, int64_t position, int64_t count) {
  const Loops& loops = source_->loops;
  const int64_t vector = source_->side.normalization.reach.vector;
  int64_t phase = position % vector;
  for (int64_t done = 0; done < count; phase = 0) {
    const int64_t length = std::min(count - done, vector - phase);
    const void* part = SkipFloats(values, done);
    if (length == vector) {
      SquareSums sums{};
      loops.add_squares(part, length, sums);
      loops.divide_by_length(part, length, sums, normalized_ + done);
    } else {
      loops.divide_by_length(part, length, ReadSums(position + done - phase), normalized_ + done);
    }
    done += length;
  }
}

// Its decoder takes much of the stack, which its callers should not pay for.
[[gnu::noinline]] const SquareSums& Normalizer::ReadSums(int64_t start) {
  if (start == summed_start_) return sums_;
  summed_start_ = start;
  sums_ = {};
  const Reach& reach = source_->side.normalization.reach;
  const int64_t end = start + reach.vector;
  // A packed source's bytes may hold elements of the neighbouring vectors too.
  const int64_t read_end = reach.To(end);
  int64_t position = start & -reach.unit;
  TileDecoder decoder(*source_, position);
  while (position < end) {
    const int64_t count = TileLength(std::min(read_end - position, decoder.FloatsRoom()));
    const int64_t first = std::max(position, start);
    const int64_t length = std::min(position + count, end) - first;
    alignas(64) float scratch[kTile];
    const void* values = SkipFloats(decoder.Decoded(count), first - position);
    source_->loops.add_squares(Standardize(values, first, length, scratch), length, sums_);
    // The next value's sum moves to the front. Their total is the same from any start.
    std::ranges::rotate(sums_.partial, sums_.partial + length % SquareSums::kCount);
    position += count;
  }
  return sums_;
}

}  // namespace quantwire::kernels
