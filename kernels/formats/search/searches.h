// The searches for a scale that ggml's formats share. docs/arithmetic.md defines each.
//
// Every lane has a search of its own: `x[i]` holds element i of them all. Sums are therefore taken
// in the order of the elements, and round as scalar code does. Codes are held as floats.

#pragma once

#include <cstdint>

#include "kernels/isa/vector.h"

namespace quantwire::kernels::QUANTWIRE_ISA::search {

inline constexpr float kNegligible = 1e-15f;

// Beside this, a float32's last place is 1: adding it rounds, and leaves the integer in the low
// bits.
inline constexpr float kRounder = 12582912;

inline Words Wrapped(Words bits) { return (bits & 0x007fffff) | 0x4b000000; }

// To the nearest integer, ties to even. Wraps beyond 2^22.
inline Floats Round(Floats v) { return As<Floats>(Wrapped(As<Words>(v + kRounder))) - kRounder; }

class CodeRange {
 public:
  CodeRange(float lowest, float highest) : low_(Splat(lowest)), high_(Splat(highest)) {}

  // Round(v), clamped. Without `kWraps`, `v` must lie within 2^22, and a zero may have either sign.
  template <bool kWraps = true>
  Floats Nearest(Floats v) const {
    return Min(Max(kWraps ? Round(v) : RoundEven(v), low_), high_);
  }

 private:
  Floats low_;
  Floats high_;
};

inline Mask IsPositive(Floats x) { return Less(Floats{}, x); }
inline Mask IsZero(Floats x) { return Equal(x, Floats{}); }
inline Mask IsNegligible(Floats x) { return Less(Abs(x), Splat(kNegligible)); }
inline Floats InverseOrZero(Floats x) { return Select(IsZero(x), Floats{}, 1.0f / x); }
// Turns what is not finite into NaN, and the rest into 0.
inline Floats Alarm(Floats x) { return x * 0.0f; }

struct Fit {
  Floats scale{};
  Floats min{};
  // NaN if the sums that the search started from were not finite.
  Floats alarm{};
};

// The first value of largest magnitude.
inline Floats Peak(const Floats* x, int length) {
  Floats peak{};
  Floats largest{};
  for (int i = 0; i < length; ++i) {
    peak = Select(Less(largest, Abs(x[i])), x[i], peak);
    largest = Max(Abs(x[i]), largest);
  }
  return peak;
}

inline Floats Largest(const Floats* x, int length) {
  Floats largest{};
  for (int i = 0; i < length; ++i) largest = Max(x[i], largest);
  return largest;
}

// The sums A and B of one choice of codes, whose best scale is A / B.
struct Sums {
  Floats a{};
  Floats b{};

  Floats PositiveQuotient() const { return Select(IsPositive(b), a / b, Floats{}); }
  Floats alarm() const { return Alarm(a) + Alarm(b); }
};

// The best trial of a sweep so far.
struct Leader {
  Floats scale;
  Floats merit;

  // Returns the lanes where the trial takes the lead.
  Mask Challenge(Sums trial) {
    const Mask wins =
        Less(merit * trial.b, Select(IsPositive(trial.b), trial.a * trial.a, Splat(-kInfinity)));
    const Floats quotient = trial.a / trial.b;
    scale = Select(wins, quotient, scale);
    merit = Select(wins, quotient * trial.a, merit);
    return wins;
  }
};

// Codes run from -n to n - 1, and are written unclamped. Without `kWraps`, `x` must be finite.
template <int kLength, bool kWraps = false>
[[gnu::noinline, gnu::flatten]] Fit Sweep(const Floats* x, const Floats* w, float n,
                                          Floats* codes) {
  const Floats peak = Peak(x, kLength);
  const CodeRange range(-n, n - 1);
  // Every trial gives a code the same sign. Moved to its weight, that leaves one end to clamp at.
  struct Term {
    Floats x;
    Floats weighted;
    Words end;
  } terms[kLength];
  for (int i = 0; i < kLength; ++i) {
    const Words sign = kWraps ? Words{} : Sign(x[i]) ^ Sign(-peak);
    terms[i] = {.x = As<Floats>(As<Words>(x[i]) ^ sign),
                .weighted = As<Floats>(As<Words>(w[i] * x[i]) ^ sign),
                .end = As<Words>(n - 1 + ToFloats(sign >> 31))};
  }
  const auto add = [&](int i, Floats t, Sums& sums) {
    const Term& term = terms[i];
    // As integers, which more of a CPU's units can compare.
    const auto rounded = As<Words>(RoundEven(t * term.x));
    const Floats q = kWraps ? range.Nearest(t * term.x) : As<Floats>(Least(rounded, term.end));
    sums.a += term.weighted * q;
    sums.b += w[i] * q * q;
  };

  Floats best = -n / peak;
  Sums start;
  for (int i = 0; i < kLength; ++i) add(i, best, start);
  const Floats scale = Select(IsZero(start.b), Floats{}, start.a / start.b);
  Leader leader{scale, scale * start.a};
  // Trials that share their loads, and fill the time that each sum waits for its last term.
  constexpr int kTogether = 3;
  for (int k = -9; k <= 9; k += k == -kTogether ? kTogether + 1 : kTogether) {
    Floats t[kTogether];
    Sums sums[kTogether];
    for (int j = 0; j < kTogether; ++j) t[j] = -(n + 0.1f * static_cast<float>(k + j)) / peak;
#pragma GCC unroll 2
    for (int i = 0; i < kLength; ++i) {
      for (int j = 0; j < kTogether; ++j) add(i, t[j], sums[j]);
    }
    for (int j = 0; j < kTogether; ++j) best = Select(leader.Challenge(sums[j]), t[j], best);
  }

  const Mask empty = IsNegligible(peak);
  for (int i = 0; i < kLength; ++i) codes[i] = Select(empty, Splat(-n), Round(best * x[i]));
  return {.scale = Select(empty, Floats{}, leader.scale),
          .alarm = Select(empty, Floats{}, start.alarm())};
}

inline constexpr float kLevels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
// Half way from each level to the next.
inline constexpr float kMidpoints[16] = {-115.5, -93.5, -74,  -57,  -42, -28.5, -16, -4.5,
                                         7,      19,    31.5, 45.5, 61,  79,    101, kInfinity};

// The index of the nearest level: the higher on a tie, and the highest for NaN.
inline Words NearestLevel(Floats v) {
  // Cells of this width and place hold one midpoint each, and none lies near a cell's edge.
  const Floats tame = Max(Splat(-107), Min(v, Splat(90)));
  const Words cell = ToWords(MultiplyAdd(tame, Splat(1 / 13.4f), Splat(8.04f)));
  return cell + 1 - CountIf(Less(v, LookUp16(kMidpoints, cell)), Words{});
}

template <int kLength>
[[gnu::noinline]] Fit LevelSweep(const Floats* x, const Floats* w) {
  const Floats peak = Peak(x, kLength);
  const auto terms = [&](int i, Words level) {
    const Floats q = LookUp16(kLevels, level);
    return Sums{w[i] * q * x[i], w[i] * q * q};
  };

  // The trials differ by less than any gap between midpoints, so that an element has only two
  // levels among them all. Its terms are worked out once for each.
  struct Choice {
    Floats midpoint;
    Sums below;
    Sums above;
  } choices[kLength];
  const Floats first = 1.0f / (peak / 127.0f);
  const Floats steepest = -134.0f / peak;
  const Floats flattest = -120.0f / peak;
  Sums start;
  for (int i = 0; i < kLength; ++i) {
    const Sums term = terms(i, NearestLevel(first * x[i]));
    start = {start.a + term.a, start.b + term.b};
    const Words level = NearestLevel(Min(steepest * x[i], flattest * x[i]));
    choices[i] = {LookUp16(kMidpoints, level), terms(i, level), terms(i, level + 1)};
  }

  const Floats scale = start.PositiveQuotient();
  Leader leader{scale, scale * start.a};
  // Trials that share their loads.
  constexpr int kTogether = 3;
  for (int k = -7; k <= 7; k += kTogether) {
    Floats t[kTogether];
    Sums sums[kTogether];
    for (int j = 0; j < kTogether; ++j) t[j] = static_cast<float>(k + j - 127) / peak;
    for (int i = 0; i < kLength; ++i) {
      const Choice choice = choices[i];
      for (int j = 0; j < kTogether; ++j) {
        const Mask below = Less(t[j] * x[i], choice.midpoint);
        sums[j].a += Select(below, choice.below.a, choice.above.a);
        sums[j].b += Select(below, choice.below.b, choice.above.b);
      }
    }
    for (const Sums& trial : sums) leader.Challenge(trial);
  }
  const Mask empty = IsNegligible(peak);
  return {.scale = Select(empty, Floats{}, leader.scale),
          .alarm = Select(empty, Floats{}, start.alarm())};
}

inline Floats Modulo256(Floats code) { return ToFloats(ToWords(code) & 255); }

// Improves the codes of `kCount` consecutive parts. Each step waits for the last one's division, so
// the parts take turns. A ladder's parts share the weights `w`; the others' weights are x * x.
template <int kCount, bool kLadder>
[[gnu::noinline]] void Descend(const Floats* x, const Floats* w, int length, CodeRange range,
                               Floats* codes, Fit* fits) {
  const auto weight = [&](int i, Floats value) { return kLadder ? w[i] : value * value; };
  Sums sums[kCount];
  int unsettled[kCount];
  for (int part = 0; part < kCount; ++part) {
    Sums sum;
    for (int i = 0; i < length; ++i) {
      const Floats value = x[part * length + i];
      Floats& q = codes[part * length + i];
      sum.a += weight(i, value) * value * q;
      sum.b += weight(i, value) * q * q;
      if constexpr (kLadder) q = Modulo256(q);
    }
    sums[part] = sum;
    fits[part].alarm = sum.alarm();
    unsettled[part] = part;
  }

  int count = kCount;
  for (int pass = 0; pass < 5 && count > 0; ++pass) {
    Words changes[kCount] = {};
    for (int i = 0; i < length; ++i) {
      for (int turn = 0; turn < count; ++turn) {
        const int part = unsettled[turn];
        const Floats value = x[part * length + i];
        const Floats u = weight(i, value);
        const Floats q = codes[part * length + i];
        const Sums now = sums[part];
        const Sums without{now.a - u * value * q, now.b - u * q * q};
        const Floats next = range.Nearest(value * without.b / without.a);
        const Sums with{without.a + u * value * next, without.b + u * next * next};
        // Positive where the step is allowed. Min passes on a NaN in its second operand.
        Floats allowed = Min(Abs(next - q), without.a);
        allowed = Select(IsPositive(kLadder ? without.b : with.b), allowed, Floats{});
        const Mask better = IsPositive(
            Select(Less(now.a * now.a * with.b, with.a * with.a * now.b), allowed, Floats{}));
        codes[part * length + i] = Select(better, kLadder ? Modulo256(next) : next, q);
        sums[part] = {Select(better, with.a, now.a), Select(better, with.b, now.b)};
        changes[turn] = CountIf(better, changes[turn]);
      }
    }
    // A pass that changes nothing would change nothing the next time either.
    const int turns = count;
    count = 0;
    for (int turn = 0; turn < turns; ++turn) {
      const Mask changed = IsPositive(ToFloats(changes[turn]));
      unsettled[count] = unsettled[turn];
      count += Any(changed, changed) ? 1 : 0;
    }
  }
  for (int part = 0; part < kCount; ++part) fits[part].scale = sums[part].PositiveQuotient();
}

// Of `kCount` consecutive parts, with codes from -n to n - 1 and the weights x * x.
template <int kCount, int kLength>
void Descent(const Floats* x, float n, Floats* codes, Fit* fits) {
  const CodeRange range(-n, n - 1);
  Floats peaks[kCount];
  for (int part = 0; part < kCount; ++part) {
    peaks[part] = Peak(x + part * kLength, kLength);
    // Codes of 0 make sums of 0, from which no step is taken.
    const Floats t = Select(IsNegligible(peaks[part]), Floats{}, -n / peaks[part]);
    for (int i = part * kLength; i < (part + 1) * kLength; ++i) {
      codes[i] = range.Nearest<false>(t * x[i]);
    }
  }
  Descend<kCount, false>(x, nullptr, kLength, range, codes, fits);
  for (int part = 0; part < kCount; ++part) {
    const Mask empty = IsNegligible(peaks[part]);
    if (!Any(empty, empty)) continue;
    for (int i = part * kLength; i < (part + 1) * kLength; ++i) {
      codes[i] = Select(empty, Splat(-n), codes[i]);
    }
  }
}

// Of two consecutive parts that share their weights, with multipliers up to n.
[[gnu::noinline]] inline void Ladders(const Floats* x, const Floats* w, int length, float n,
                                      Floats* codes, Fit* fits) {
  const CodeRange range(-0x1p22f, n);
  for (int first = 0; first < 2 * length; first += length) {
    const auto error_at = [&](Floats t, auto code_of) {
      const Floats scale = 1.0f / t;
      Floats error{};
      for (int i = 0; i < length; ++i) {
        const Floats e = x[first + i] - scale * code_of(t * x[first + i]);
        error += w[i] * e * e;
      }
      return error;
    };
    const Floats high = Largest(x + first, length);
    Floats best = n / high;
    Floats least = error_at(best, [](Floats v) { return Modulo256(Round(v)); });
    for (int k = -4; k <= 4; ++k) {
      if (k == 0) continue;
      const Floats t = (0.1f * static_cast<float>(k) + n) / high;
      const Floats error = error_at(t, [&](Floats v) { return range.Nearest(v); });
      best = Select(Less(error, least), t, best);
      least = Min(error, least);
    }
    // Codes of 0 make sums of 0 or NaN, from which no step is taken.
    best = Select(IsNegligible(high), Floats{}, best);
    for (int i = first; i < first + length; ++i) codes[i] = range.Nearest(best * x[i]);
  }
  Descend<2, true>(x, w, length, range, codes, fits);
  for (int part = 0; part < 2; ++part) {
    const Mask empty = IsNegligible(Largest(x + part * length, length));
    fits[part].alarm = Select(empty, Floats{}, fits[part].alarm);
  }
}

struct Trials {
  float first;
  float stride;
  int count;
};

// The search for one part's scale and minimum, in steps that several parts can take in turns.
template <int kLength>
class LineFitter {
 public:
  // The sums L, Q and P of a trial's codes.
  struct Moments {
    Floats l{};
    Floats q{};
    Floats p{};
  };

  // The codes of t * (x - origin), and the line through them.
  struct Line {
    Floats t;
    Floats origin;
    Floats scale;
    Floats min;
  };

  // Makes the first trial, and writes its codes.
  void Begin(const Floats* x, const Floats* w, float n, Floats* codes) {
    Floats low = x[0];
    Floats high = x[0];
    // -0 is what adding leaves unchanged.
    Floats sum_w = Splat(-0.0f);
    Floats sum_x = sum_w;
    for (int i = 0; i < kLength; ++i) {
      low = Min(x[i], low);
      high = Max(x[i], high);
      sum_w += w[i];
      sum_x += w[i] * x[i];
    }
    low_ = low = Min(Floats{}, low);
    high_ = high;
    sum_w_ = sum_w;
    sum_x_ = sum_x;
    const Floats t = n / (high - low);
    best_ = trial_ = {.t = t, .origin = low, .scale = 1.0f / t, .min = low};
    for (int i = 0; i < kLength; ++i) codes[i] = CodeRange(0, n).Nearest(t * (x[i] - low));
  }

  const Line& trial() const { return trial_; }

  // Begins a trial in which the highest value comes to `reach`. Returns how far any value may come.
  Floats Aim(float reach) {
    const Floats origin = trial_.origin = best_.min;
    trial_.t = reach / (high_ - origin);
    return Abs(trial_.t) * Max(Abs(high_ - origin), Abs(low_ - origin));
  }

  // Fits a line to the trial's codes.
  void Solve(const Moments& m) {
    determinant_ = sum_w_ * m.q - m.l * m.l;
    const Floats min = (m.q * sum_x_ - m.l * m.p) / determinant_;
    const Mask above = IsPositive(min);
    trial_.scale =
        Select(above, m.p, sum_w_ * m.p - sum_x_ * m.l) / Select(above, m.q, determinant_);
    trial_.min = Select(above, Floats{}, min);
  }

  void Start(Floats error) { least_ = error; }

  void Judge(Floats error) {
    const Mask wins = Less(Select(IsPositive(determinant_), error, least_), least_);
    least_ = Select(wins, error, least_);
    best_ = {Select(wins, trial_.t, best_.t), Select(wins, trial_.origin, best_.origin),
             Select(wins, trial_.scale, best_.scale), Select(wins, trial_.min, best_.min)};
  }

  Fit Finish(const Floats* x, Floats* codes) const {
    const Mask flat = Equal(high_, low_);
    const Floats t = Select(flat, Floats{}, best_.t);
    const Floats origin = best_.origin;
    for (int i = 0; i < kLength; ++i) codes[i] = Round(t * (x[i] - origin));
    return {.scale = Select(flat, Floats{}, best_.scale), .min = Select(flat, low_, best_.min)};
  }

 private:
  Floats low_;
  Floats high_;
  Floats sum_w_;
  Floats sum_x_;
  Floats determinant_;
  Floats least_;
  Line trial_;
  Line best_;
};

// Writes the codes of the trials of `kCount` consecutive parts, and fits their lines.
template <int kCount, int kLength, bool kWraps>
void TryLines(const Floats* x, const Floats* w, CodeRange range, Floats* __restrict codes,
              LineFitter<kLength>* fitters) {
  typename LineFitter<kLength>::Moments sums[kCount];
#pragma GCC unroll 2
  for (int i = 0; i < kLength; ++i) {
    for (int part = 0; part < kCount; ++part) {
      const int at = part * kLength + i;
      const auto& trial = fitters[part].trial();
      const Floats q = codes[at] = range.Nearest<kWraps>(trial.t * (x[at] - trial.origin));
      const Floats weighted = w[at] * q;
      sums[part].l += weighted;
      sums[part].q += weighted * q;
      sums[part].p += weighted * x[at];
    }
  }
  for (int part = 0; part < kCount; ++part) fitters[part].Solve(sums[part]);
}

// Each sum waits for its last term, and each trial for the last one's minimum. This many parts keep
// the CPU busy, and stay in its first cache.
inline constexpr int kFittedTogether = 4;

// Of kFittedTogether consecutive parts, with codes from 0 to n, which are written unclamped.
template <int kLength, bool kAbsoluteError = false>
[[gnu::noinline, gnu::flatten]] void LineFits(const Floats* x, const Floats* w, float n,
                                              Trials trials, Floats* codes, Fit* fits) {
  LineFitter<kLength> fitters[kFittedTogether];
  for (int part = 0; part < kFittedTogether; ++part) {
    fitters[part].Begin(x + part * kLength, w + part * kLength, n, codes + part * kLength);
  }
  const CodeRange range(0, n);
  for (int k = 0;; ++k) {
    Floats errors[kFittedTogether] = {};
    for (int i = 0; i < kLength; ++i) {
      for (int part = 0; part < kFittedTogether; ++part) {
        const int at = part * kLength + i;
        const Floats e =
            fitters[part].trial().scale * codes[at] + fitters[part].trial().min - x[at];
        errors[part] += w[at] * (kAbsoluteError ? Abs(e) : e * e);
      }
    }
    for (int part = 0; part < kFittedTogether; ++part) {
      k == 0 ? fitters[part].Start(errors[part]) : fitters[part].Judge(errors[part]);
    }
    if (k == trials.count) break;

    const float reach = trials.first + trials.stride * static_cast<float>(k) + n;
    Floats furthest{};
    for (LineFitter<kLength>& fitter : fitters) furthest += fitter.Aim(reach);
    const bool wraps = Any(Less(Splat(0x1p21f), furthest), IsNan(furthest));
    for (int part = 0; part < kFittedTogether; part += 2) {
      const int at = part * kLength;
      if (wraps) {
        TryLines<2, kLength, true>(x + at, w + at, range, codes + at, fitters + part);
      } else {
        TryLines<2, kLength, false>(x + at, w + at, range, codes + at, fitters + part);
      }
    }
  }
  for (int part = 0; part < kFittedTogether; ++part) {
    fits[part] = fitters[part].Finish(x + part * kLength, codes + part * kLength);
  }
}

}  // namespace quantwire::kernels::QUANTWIRE_ISA::search
