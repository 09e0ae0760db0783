#include "kernels/statistics/least_error.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "kernels/isa/loops.h"
#include "kernels/plan/scales.h"

namespace quantwire::kernels {
namespace {

// A search tries this many ranges on each side of the best so far, and then does so again in steps
// that are as many times finer.
constexpr int kTries = 6;
// The first round reaches down to a range 2^12 times narrower than the values'.
constexpr int kFirstTries = 48;
constexpr double kFirstStep = 0.25;
// How often each end of an asymmetric range is moved by itself.
constexpr int kRounds = 3;
// How closely the scales tried for each zero point lie.
constexpr int kScalesPerHalving = 20;

// The finite values of a type that is not an integer, by decoding every code.
std::vector<float> ValuesOf(const Format& format) {
  uint8_t codes[kRunMultiple];
  for (int i = 0; i < kRunMultiple; ++i) codes[i] = i % (format.unit_elements == 1 ? 256 : 16);
  std::vector<float> values(kRunMultiple);
  const float one = 1;
  const int32_t zero = 0;
  Tally unused{};
  format.decoder(Decoding::kPlain)(
      {.in = codes, .out = values.data(), .count = kRunMultiple, .parameters = {&one, &zero}},
      unused);
  std::erase_if(values, [](float value) { return !std::isfinite(value); });
  std::ranges::sort(values);
  return values;
}

double Cube(double x) { return x * x * x; }

}  // namespace

LeastError::LeastError(const Side& target) : target_(&target) {
  if (target.format->integer) return;
  for (const double value : ValuesOf(*target.format)) {
    const Level last = levels_.empty() ? Level{value, 0} : levels_.back();
    levels_.push_back({value, last.error_below + Cube(value - last.value) / 12});
  }
  // Counting from zero keeps the small levels' digits.
  const double origin = Nearest(0).error_below;
  for (Level& level : levels_) level.error_below -= origin;
}

LeastError::Level LeastError::Nearest(double x) const {
  if (levels_.empty()) {
    const double clamped = std::clamp<double>(x, target_->bounds.low, target_->bounds.high);
    const double code = (clamped + 0x1.8p52) - 0x1.8p52;
    return {code, code * (1.0 / 12)};
  }
  const auto above =
      std::ranges::lower_bound(levels_.begin() + 1, levels_.end() - 1, x, {}, &Level::value);
  return x - above[-1].value < above->value - x ? above[-1] : *above;
}

double LeastError::ErrorOf(const Distribution& values, Interval range) const {
  const auto min = static_cast<float>(range.low);
  const auto max = static_cast<float>(range.high);
  PerArray<float, int32_t> made{.zero_point = SymmetricZeroPoint(*target_)};
  Computed out;
  ForEachArray([](Array, auto& value, auto*& address) { address = &value; }, made, out);
  ComputeScales(*target_, 0, {&min, 1}, {&max, 1}, out);
  double step =
      target_->has_multiplier() ? 1.0 / made.multiplier : made.scale / target_->terms.tensor_scale;
  double zero = made.zero_point;
  if (target_->ranged) {
    step = (double{made.max} - made.min) / 255;
    zero = target_->format->low - 0.5 - made.min / step;
  }
  if (step == 0) return HUGE_VAL;

  double sum = 0;
  const double per_step = 1 / step;
  for (const Distribution::Cell& cell : values.cells()) {
    const double from = cell.low * per_step + zero;
    const double to = cell.high * per_step + zero;
    const Level first = Nearest(from);
    const Level last = Nearest(to);
    const double a = from - first.value;
    const double b = to - last.value;
    // The mean over the cell of the squared distance to the nearest level.
    sum += cell.count * (first.value == last.value ? (a * a + a * b + b * b) * (1.0 / 3)
                                                   : (last.error_below - first.error_below +
                                                      (Cube(b) - Cube(a)) * (1.0 / 3)) /
                                                         (to - from));
  }
  return sum * step * step;
}

Interval LeastError::Find(const Distribution& values) const {
  // Ends are given as how many halvings they lie in from the values' own, toward this centre.
  const Interval whole = values.range();
  const double centre = target_->ranged && !target_->symmetric ? values.Quantile(0.5) : 0;
  const auto range_of = [&](Interval halvings) {
    return Interval{centre + (whole.low - centre) * std::exp2(-halvings.low),
                    centre + (whole.high - centre) * std::exp2(-halvings.high)};
  };
  Interval best;
  double least = ErrorOf(values, whole);
  const auto scan = [&](Interval direction, double step, int tries) {
    const Interval start = best;
    for (int i = -tries; i <= tries; ++i) {
      const Interval next{std::max(0.0, start.low + i * step * direction.low),
                          std::max(0.0, start.high + i * step * direction.high)};
      if (i == 0 || (next.low == best.low && next.high == best.high)) continue;
      if (const double error = ErrorOf(values, range_of(next)); error < least) {
        least = error;
        best = next;
      }
    }
  };
  const auto search = [&](Interval direction, int first_tries) {
    scan(direction, kFirstStep, first_tries);
    scan(direction, kFirstStep / kTries, kTries);
    scan(direction, kFirstStep / kTries / kTries, kTries);
  };
  search({1, 1}, kFirstTries);
  for (int round = 0; round < kRounds && !target_->symmetric; ++round) {
    for (const Interval end : {Interval{1, 0}, {0, 1}})
      search(end, round == 0 ? kFirstTries / 2 : 1);
    search({1, 1}, 1);
  }
  const Interval found = best.low == 0 && best.high == 0 ? whole : range_of(best);
  return target_->symmetric || target_->ranged ? found : TryZeroPoints(values, found);
}

// A zero point moves in whole codes, so each has a least error of its own that moving one end does
// not reach. It may lie beyond the values' range, where a level then falls on a crowd of them.
Interval LeastError::TryZeroPoints(const Distribution& values, Interval start) const {
  const double steps = target_->format->high - target_->lowest;
  const double low = std::min(start.low, 0.0);
  const double scale = (std::max(start.high, 0.0) - low) / steps;
  Interval best = start;
  double least = ErrorOf(values, start);
  if (scale == 0 || 2 * scale * steps > FLT_MAX) return best;
  double best_below = std::round(-low / scale);
  double best_halvings = 0;
  const auto attempt = [&](double below, double halvings) {
    const double step = scale * std::exp2(-halvings);
    const Interval next{-below * step, (steps - below) * step};
    if (const double error = ErrorOf(values, next); error < least) {
      least = error;
      best = next;
      best_below = below;
      best_halvings = halvings;
    }
  };
  for (const double below : {best_below - 1, best_below, best_below + 1}) {
    if (below < 0 || below > steps) continue;
    for (int i = -kScalesPerHalving / 2; i <= 3 * kScalesPerHalving; ++i) {
      attempt(below, static_cast<double>(i) / kScalesPerHalving);
    }
  }
  const double coarse = best_halvings;
  for (int i = -kTries; i <= kTries; ++i) {
    attempt(best_below, coarse + static_cast<double>(i) / kScalesPerHalving / kTries);
  }
  return best;
}

}  // namespace quantwire::kernels
