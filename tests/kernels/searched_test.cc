// The formats that search for their scales, on blocks that reach the corners of their searches.

#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/reference/reference.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/describe.h"
#include "tests/kernels/feed.h"
#include "tests/kernels/seed.h"

namespace quantwire::kernels {
namespace {

// Any at all, subnormal, about the least that is searched, too small for float16, or ordinary.
double Magnitude(Random& random) {
  return std::exp2(random.Pick({random.Real(-150, 127), random.Real(-150, -120),
                                random.Real(-54, -44), random.Real(-30, 0), random.Real(-8, 4),
                                random.Real(-8, 4), random.Real(-8, 4)}));
}

void FillHard(std::span<float> values, double magnitude, Random& random) {
  const int64_t kind = random.Between(0, 10);
  const int64_t chosen = random.Between(0, std::ssize(values) - 1);
  const double constant = random.Real(-2, 2);
  const double spread = std::exp2(-random.Real(0, 25));
  const int64_t levels = int64_t{1} << random.Between(1, 8);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const double any = random.Real(-2, 2) * random.Real(0, 1);
    const double kinds[] = {
        any,
        constant,
        i == chosen ? 1000 * any : any,
        i == chosen ? any : 0 * any,
        std::copysign(any, constant),
        std::copysign(constant, any),
        any * std::exp2(-random.Real(0, 40)),
        static_cast<double>(random.Between(-levels, levels)) / 2,
        0 * any,
        // A line fit of nearly equal values wraps its codes, and can find a negative scale.
        constant * (1 + spread * any),
        -std::abs(constant) * (1 + 0x1p-23 * static_cast<double>(random.Between(0, 3))),
    };
    values[i] = static_cast<float>(std::clamp<double>(kinds[kind] * magnitude, -FLT_MAX, FLT_MAX));
  }
}

std::vector<float> HardBlocks(int64_t count, Random& random) {
  std::vector<float> values(count);
  for (int64_t block = 0; block < count; block += 256) {
    const int64_t length = 16 << random.Between(0, 4);
    const double shared = Magnitude(random);
    const bool mixed = random.OneIn(4);
    for (int64_t i = block; i < block + 256; i += length) {
      FillHard(std::span(values).subspan(i, length), mixed ? Magnitude(random) : shared, random);
    }
    if (random.OneIn(40)) {
      values[block + random.Between(0, 255)] = random.Pick({NAN, INFINITY, -INFINITY});
    }
  }
  return values;
}

class Searched : public testing::TestWithParam<std::string> {
 protected:
  static Conversion To(std::vector<int64_t> shape, std::vector<float> importance) {
    return {.input = {.shape = std::move(shape), .source = {.dtype = "float32"}},
            .target = {.dtype = GetParam()},
            .importance = std::move(importance)};
  }

  struct Trip {
    Report report;
    std::vector<float> values;
  };

  // One row there and back, with every column as important as the next.
  static Trip RoundTrip(const std::vector<float>& values) {
    const Conversion there = To({std::ssize(values)}, std::vector<float>(values.size(), 1));
    const auto codes = Feed(Engines().back(), there, AsBytes(values)).value();
    const Conversion back{.input = {.shape = codes.shape, .source = there.target},
                          .target = there.input.source};
    const auto floats = Feed(Engines().back(), back, codes.bytes).value();
    Trip trip{codes.report, values};
    std::memcpy(trip.values.data(), floats.bytes.data(), floats.bytes.size());
    return trip;
  }

  static std::vector<float> Wave() {
    std::vector<float> values(256);
    for (int i = 0; i < 256; ++i) values[i] = std::sin(static_cast<float>(i));
    return values;
  }
};

TEST_P(Searched, WritesHardBlocksAsTheReference) {
  Random random(TestSeed());
  for (int i = 0; i < 6; ++i) {
    // Not a whole number of any instruction set's batches.
    const std::vector<int64_t> shape = {5, 7, 768};
    const Conversion conversion =
        To(shape, i < 2 ? std::vector<float>() : RandomImportance(shape, random));
    const std::vector<float> values = HardBlocks(5 * 7 * 768, random);
    const reference::Outcome expected = reference::Convert(conversion, AsBytes(values));
    for (const Engine& engine : Engines(2)) {
      EXPECT_EQ(Difference(conversion, AsBytes(values), expected,
                           Feed(engine, conversion, AsBytes(values))),
                "")
          << Describe(conversion) << ", " << engine.isa();
    }
  }
}

TEST_P(Searched, WritesNanAsZeroAndKeepsItsNeighbours) {
  std::vector<float> values = Wave();
  values[40] = 0;
  const Trip clean = RoundTrip(values);
  values[40] = NAN;
  const Trip spoiled = RoundTrip(values);
  EXPECT_EQ(spoiled.values, clean.values);
  EXPECT_EQ(spoiled.report.nan_count, 1);
}

TEST_P(Searched, SaturatesInfinitiesAndCountsThem) {
  std::vector<float> values = Wave();
  values[40] = values[41] = 0;
  const Trip clean = RoundTrip(values);
  values[40] = INFINITY;
  values[41] = -INFINITY;
  const Trip spoiled = RoundTrip(values);
  const std::span<const float> part = std::span(clean.values).subspan(32, 16);
  EXPECT_GE(spoiled.values[40], std::ranges::max(part));
  EXPECT_LE(spoiled.values[41], std::ranges::min(part));
  EXPECT_LT(spoiled.values[40] - spoiled.values[41], 3);
  EXPECT_EQ(spoiled.report.clipped_low, clean.report.clipped_low + 1);
  EXPECT_EQ(spoiled.report.clipped_high, clean.report.clipped_high + 1);
  EXPECT_EQ(spoiled.report.overflow_count, 0);
}

// Beyond about 1e13 the sums overflow, and some types then write zeros under a finite header.
TEST_P(Searched, CountsEveryValueOfABlockThatItCannotHold) {
  for (const float magnitude : {1e10f, 1e15f, 1e20f, 1e30f, FLT_MAX}) {
    std::vector<float> values = Wave();
    for (float& x : values) x *= magnitude;
    const Report report = RoundTrip(values).report;
    EXPECT_EQ(report.overflow_count, 256) << magnitude;
    EXPECT_EQ(report.clipped_low + report.clipped_high, 256) << magnitude;
    EXPECT_FALSE(report.warnings.empty());
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Searched,
                         testing::Values("q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs",
                                         "q4_0", "q4_1", "q5_0", "q5_1"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace quantwire::kernels
