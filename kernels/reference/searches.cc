#include "kernels/reference/searches.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace quantwire::reference {
namespace {

struct Sums {
  float a = 0;
  float b = 0;

  bool overflowed() const { return !std::isfinite(a) || !std::isfinite(b); }
  float PositiveQuotient() const { return b > 0 ? a / b : 0; }
};

std::vector<int> Rounded(Values x, float t, float min = 0) {
  std::vector<int> codes(x.size());
  for (size_t i = 0; i < x.size(); ++i) codes[i] = RoundWrapping(t * (x[i] - min));
  return codes;
}

std::vector<int> Clamped(std::vector<int> codes, int lowest, int highest) {
  for (int& code : codes) code = std::clamp(code, lowest, highest);
  return codes;
}

std::vector<int> Modulo256(std::vector<int> codes) {
  for (int& code : codes) code &= 255;
  return codes;
}

Sums SumsOf(Values x, Values w, const std::vector<int>& codes) {
  Sums sums;
  for (size_t i = 0; i < x.size(); ++i) {
    const auto q = static_cast<float>(codes[i]);
    sums.a += w[i] * x[i] * q;
    sums.b += w[i] * q * q;
  }
  return sums;
}

// Whether a trial beats the best of a sweep, which it then replaces.
bool Improves(Sums trial, float& scale, float& merit) {
  if (!(trial.b > 0 && trial.a * trial.a > merit * trial.b)) return false;
  scale = trial.a / trial.b;
  merit = scale * trial.a;
  return true;
}

// A ladder's descent has no lowest code, and keeps its codes modulo 256.
Fit Descend(Values x, Values w, const std::vector<int>& start, int highest, bool ladder) {
  Sums sums = SumsOf(x, w, start);
  Fit fit{.codes = ladder ? Modulo256(start) : start, .overflowed = sums.overflowed()};
  for (int pass = 0; pass < 5; ++pass) {
    for (size_t i = 0; i < x.size(); ++i) {
      const auto q = static_cast<float>(fit.codes[i]);
      const Sums without{sums.a - w[i] * x[i] * q, sums.b - w[i] * q * q};
      if (!(without.a > 0)) continue;
      const int code = std::clamp(RoundWrapping(x[i] * without.b / without.a),
                                  ladder ? INT_MIN : -highest - 1, highest);
      const auto next = static_cast<float>(code);
      const Sums with{without.a + w[i] * x[i] * next, without.b + w[i] * next * next};
      if (code != fit.codes[i] && (ladder ? without : with).b > 0 &&
          with.a * with.a * sums.b > sums.a * sums.a * with.b) {
        fit.codes[i] = ladder ? code & 255 : code;
        sums = with;
      }
    }
  }
  fit.scale = sums.PositiveQuotient();
  return fit;
}

}  // namespace

int RoundWrapping(float v) {
  if (std::isnan(v)) return 0;
  return static_cast<int>(std::bit_cast<uint32_t>(v + 12582912.0f) % (1U << 23)) - (1 << 22);
}

float Peak(Values x) {
  float peak = 0;
  for (const float value : x) {
    if (std::abs(value) > std::abs(peak)) peak = value;
  }
  return peak;
}

int NearestLevel(float v) {
  int code = 0;
  while (code < 15 && !(v < (kIq4Levels[code] + kIq4Levels[code + 1]) / 2)) ++code;
  return code;
}

Fit Sweep(Values x, Values w, int n) {
  const float peak = Peak(x);
  if (std::abs(peak) < kNegligible) return {.codes = std::vector<int>(x.size(), -n)};
  const auto codes_at = [&](int k) {
    return Rounded(x, -(static_cast<float>(n) + 0.1f * static_cast<float>(k)) / peak);
  };
  const auto sums_at = [&](int k) { return SumsOf(x, w, Clamped(codes_at(k), -n, n - 1)); };

  const Sums start = sums_at(0);
  Fit fit{.scale = start.b == 0 ? 0 : start.a / start.b,
          .codes = codes_at(0),
          .overflowed = start.overflowed()};
  float merit = fit.scale * start.a;
  for (int k = -9; k <= 9; ++k) {
    if (k != 0 && Improves(sums_at(k), fit.scale, merit)) fit.codes = codes_at(k);
  }
  return fit;
}

Fit LevelSweep(Values x, Values w) {
  const float peak = Peak(x);
  if (std::abs(peak) < kNegligible) return {};
  const auto sums_at = [&](float t) {
    Sums sums;
    for (size_t i = 0; i < x.size(); ++i) {
      const float q = kIq4Levels[NearestLevel(t * x[i])];
      sums.a += w[i] * q * x[i];
      sums.b += w[i] * q * q;
    }
    return sums;
  };

  const Sums start = sums_at(1 / (peak / 127));
  Fit fit{.scale = start.PositiveQuotient(), .overflowed = start.overflowed()};
  float merit = fit.scale * start.a;
  for (int k = -7; k <= 7; ++k) {
    Improves(sums_at(static_cast<float>(k - 127) / peak), fit.scale, merit);
  }
  return fit;
}

Fit Descent(Values x, Values w, int n) {
  const float peak = Peak(x);
  if (std::abs(peak) < kNegligible) return {.codes = std::vector<int>(x.size(), -n)};
  const std::vector<int> start = Clamped(Rounded(x, static_cast<float>(-n) / peak), -n, n - 1);
  return Descend(x, w, start, n - 1, /*ladder=*/false);
}

Fit LineFit(Values x, Values w, int n, Trials trials) {
  const float high = std::ranges::max(x);
  const float low = std::min(std::ranges::min(x), 0.0f);
  if (high == low) return {.min = low, .codes = std::vector<int>(x.size(), 0)};
  const auto error_of = [&](const Fit& fit) {
    float error = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const auto q = static_cast<float>(std::clamp(fit.codes[i], 0, n));
      const float e = fit.scale * q + fit.min - x[i];
      error += w[i] * (trials.absolute_error ? std::abs(e) : e * e);
    }
    return error;
  };

  float sum_w = w[0];
  float sum_x = w[0] * x[0];
  for (size_t i = 1; i < x.size(); ++i) {
    sum_w += w[i];
    sum_x += w[i] * x[i];
  }
  const float start = static_cast<float>(n) / (high - low);
  Fit best{.scale = 1 / start, .min = low, .codes = Rounded(x, start, low)};
  float least = error_of(best);
  for (int k = 0; k < trials.count; ++k) {
    const float reach =
        trials.first + trials.stride * static_cast<float>(k) + static_cast<float>(n);
    Fit trial{.codes = Rounded(x, reach / (high - best.min), best.min)};
    float sum_l = 0;
    float sum_q = 0;
    float sum_p = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const auto q = static_cast<float>(std::clamp(trial.codes[i], 0, n));
      sum_l += w[i] * q;
      sum_q += w[i] * q * q;
      sum_p += w[i] * q * x[i];
    }
    const float determinant = sum_w * sum_q - sum_l * sum_l;
    if (!(determinant > 0)) continue;
    trial.scale = (sum_w * sum_p - sum_x * sum_l) / determinant;
    trial.min = (sum_q * sum_x - sum_l * sum_p) / determinant;
    if (trial.min > 0) {
      trial.scale = sum_p / sum_q;
      trial.min = 0;
    }
    if (const float error = error_of(trial); error < least) {
      least = error;
      best = trial;
    }
  }
  return best;
}

Fit Ladder(Values x, Values w, int n) {
  const float high = std::ranges::max(x);
  if (high < kNegligible) return {.codes = std::vector<int>(x.size(), 0)};
  const auto codes_at = [&](float t) { return Clamped(Rounded(x, t), INT_MIN, n); };
  const auto error_of = [&](float t, const std::vector<int>& codes) {
    float error = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const float e = x[i] - 1 / t * static_cast<float>(codes[i]);
      error += w[i] * e * e;
    }
    return error;
  };

  float best = static_cast<float>(n) / high;
  float least = error_of(best, Modulo256(Rounded(x, best)));
  for (int k = -4; k <= 4; ++k) {
    const float t = (0.1f * static_cast<float>(k) + static_cast<float>(n)) / high;
    if (const float error = error_of(t, codes_at(t)); k != 0 && error < least) {
      least = error;
      best = t;
    }
  }
  return Descend(x, w, codes_at(best), n, /*ladder=*/true);
}

}  // namespace quantwire::reference
