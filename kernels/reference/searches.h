// The searches by which ggml's formats choose their scales, under the names that
// docs/arithmetic.md gives them.

#pragma once

#include <array>
#include <span>
#include <vector>

namespace quantwire::reference {

using Values = std::span<const float>;

inline constexpr float kNegligible = 1e-15f;
inline constexpr std::array<float, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                     1,    13,   25,  38,  53,  69,  89,  113};

struct Fit {
  float scale = 0;
  float min = 0;
  // Not yet clamped, where the search's last step was to round them.
  std::vector<int> codes{};
  // The sums that the search started from were not finite.
  bool overflowed = false;
};

struct Trials {
  float first;
  float stride;
  int count;
  bool absolute_error = false;
};

// Rounds to the nearest, ties to even, and wraps beyond 2^22.
int RoundWrapping(float v);
float Peak(Values x);
int NearestLevel(float v);

Fit Sweep(Values x, Values w, int n);
Fit LevelSweep(Values x, Values w);
Fit Descent(Values x, Values w, int n);
Fit LineFit(Values x, Values w, int n, Trials trials);
Fit Ladder(Values x, Values w, int n);

}  // namespace quantwire::reference
