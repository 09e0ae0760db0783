// Calibration sees only a histogram, so it is held to what the raw values give.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/reference/formats.h"
#include "kernels/reference/reference.h"
#include "kernels/reference/scales.h"
#include "quantwire/kernels/observer.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/describe.h"
#include "tests/kernels/feed.h"
#include "tests/kernels/seed.h"

namespace quantwire::kernels {
namespace {

const Encoding kFloat32{.dtype = "float32"};

// A conversion whose target has parameters to compute, and the calibration that should give them.
struct Calibrated : Case {
  Parameters computed;
  Calibration calibration;
};

Calibrated RandomCalibration(Random& random) {
  for (;;) {
    const Case which = RandomCase({.elements = 60}, random);
    const auto& [conversion, input] = which;
    using enum reference::Family;
    const reference::Family family = reference::FindFormat(conversion.target.dtype).family;
    if (family == kNf4 || family == kMx || family == kNvfp4) continue;
    const Parameters computed = reference::Convert(conversion, input).computed;
    if (computed == Parameters()) continue;
    const Observation observation{conversion.input, conversion.target.granularity};
    const Encoding& source = conversion.input.source;
    return {which,
            computed,
            {.statistics = reference::Observe(observation, input).statistics,
             .target = conversion.target,
             .allow_empty = true,
             .source = {.dtype = source.dtype, .profile = source.profile}}};
  }
}

TEST(Calibrate, GivesTheParametersThatConvertComputesWhenAllValuesAreKept) {
  Random random(TestSeed());
  for (int i = 0; i < 200; ++i) {
    Calibrated which = RandomCalibration(random);
    Calibration& calibration = which.calibration;
    if (random.OneIn(2)) {
      calibration.method = "percentile";
      calibration.percentile = 100;
    }
    const absl::StatusOr<Encoding> encoding = Calibrate(calibration);
    ASSERT_EQ(encoding.status(), absl::OkStatus()) << Describe(which.conversion);
    ASSERT_EQ(Difference(which.computed, encoding->parameters), "")
        << calibration.method << ", " << Describe(which.conversion);
  }
}

TEST(Calibrate, GivesNvfp4TheTensorScaleOfTheWholeAndThenTheScalesOfItsBlocks) {
  Calibration calibration{.statistics = {.min = {-3}, .max = {1}}, .target = {.dtype = "nvfp4"}};
  calibration.target = Calibrate(calibration).value();
  EXPECT_EQ(calibration.target.parameters, Parameters{.tensor_scale = {896}});
  calibration.statistics = {.min = {-3, 0}, .max = {1, 0.75}};
  EXPECT_EQ(Calibrate(calibration).value().parameters,
            (Parameters{.scale = {448, 112}, .tensor_scale = {896}}));
  calibration.target.parameters = {};
  EXPECT_TRUE(absl::IsInvalidArgument(Calibrate(calibration).status()));
}

TEST(Calibrate, GivesAnEncodingThatConvertTakesWhateverTheValues) {
  Random random(TestSeed());
  for (int i = 0; i < 60; ++i) {
    Calibrated which = RandomCalibration(random);
    Calibration& calibration = which.calibration;
    calibration.method = "mse";
    if (random.OneIn(2)) {
      calibration.method = "percentile";
      calibration.percentile = random.Pick({1e-9, 50.0, 99.0, random.Real(1, 100)});
    }
    const absl::StatusOr<Encoding> encoding = Calibrate(calibration);
    ASSERT_EQ(encoding.status(), absl::OkStatus()) << Describe(which.conversion);
    which.conversion.target = *encoding;
    ASSERT_EQ(Feed(Engines().back(), which.conversion, which.input).status(), absl::OkStatus())
        << calibration.method << ", " << Describe(which.conversion);
  }
}

TEST(Calibrate, KeepsTheTargetAndNamesItsProfile) {
  const absl::StatusOr<Encoding> encoding =
      Calibrate({.statistics = {.min = {-127, 0}, .max = {128, 510}},
                 .target = {.dtype = "uint8", .granularity = {.axis = 1}}});
  ASSERT_EQ(encoding.status(), absl::OkStatus());
  EXPECT_EQ(encoding->dtype, "uint8");
  EXPECT_EQ(encoding->profile, "onnx");
  EXPECT_EQ(encoding->granularity.axis, 1);
  EXPECT_EQ(encoding->parameters, (Parameters{.scale = {1, 2}, .zero_point = {127, 0}}));
}

// Long tails, the upper one longer, and a few values far beyond them.
std::vector<float> Activations(int64_t count, Random& random) {
  std::vector<float> x(count);
  const double unit = std::exp2(random.Real(-10, 10));
  for (float& value : x) {
    const double magnitude = -std::log(random.Real(1e-9, 1)) * (random.OneIn(1000) ? 4 : 1);
    value = static_cast<float>(unit * magnitude * (random.OneIn(3) ? -0.4 : 1));
  }
  return x;
}

Encoding CalibrateOn(const std::vector<float>& x, const Encoding& target, const char* method,
                     std::optional<double> percentile = {}) {
  const Observation observation{{{std::ssize(x)}, kFloat32}};
  const Statistics statistics = Feed(Engines().back(), observation, AsBytes(x)).value().statistics;
  return Calibrate({statistics, target, method, false, percentile}).value();
}

// As numpy.percentile.
double Percentile(const std::vector<float>& sorted, double percent) {
  const double rank = percent / 100 * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(sorted[below], sorted[below + 1], rank - std::floor(rank));
}

TEST(Calibrate, FindsPercentilesWithinOnePercentOfTheSortedValues) {
  Random random(TestSeed());
  for (const int64_t count : {300, 20'000}) {
    std::vector<float> x = Activations(count, random);
    std::vector<float> magnitudes = x;
    for (float& value : magnitudes) value = std::abs(value);
    std::ranges::sort(x);
    std::ranges::sort(magnitudes);
    for (const double share : {80.0, 99.0, 99.9, 99.99}) {
      SCOPED_TRACE(testing::Message() << share << "% of " << count);
      const Parameters symmetric =
          CalibrateOn(x, {.dtype = "int8"}, "percentile", share).parameters;
      EXPECT_NEAR(127 * symmetric.scale.at(0) / Percentile(magnitudes, share), 1, 0.01);
      const Parameters range =
          CalibrateOn(x, {.dtype = "uint8", .profile = "faiss"}, "percentile", share).parameters;
      EXPECT_NEAR(range.min.at(0) / Percentile(x, 50 - share / 2), 1, 0.01);
      EXPECT_NEAR(range.max.at(0) / Percentile(x, 50 + share / 2), 1, 0.01);
    }
    EXPECT_EQ(CalibrateOn(x, {.dtype = "int8"}, "percentile").parameters,
              CalibrateOn(x, {.dtype = "int8"}, "percentile", 99.99).parameters);
  }
}

double MeanSquaredError(const std::vector<float>& x, const Encoding& target) {
  const Conversion conversion{{{std::ssize(x)}, kFloat32}, target, false, true};
  return Feed(Engines().back(), conversion, AsBytes(x)).value().report.error->mse;
}

// The least error over a grid of ranges, each tried on the raw values.
double SearchedError(const std::vector<float>& x, const Encoding& target, bool symmetric) {
  const auto [min, max] = std::ranges::minmax(x);
  const int steps = symmetric ? 100 : 16;
  const auto share = [&](int step) { return static_cast<float>(step) / static_cast<float>(steps); };
  double least = INFINITY;
  for (int high = 1; high <= steps; ++high) {
    for (int low = symmetric ? high : 1; low <= (symmetric ? high : steps); ++low) {
      Encoding tried = target;
      tried.parameters = reference::ComputeParameters(
          {.min = {min * share(low)}, .max = {max * share(high)}}, target);
      least = std::min(least, MeanSquaredError(x, tried));
    }
  }
  return least;
}

TEST(Calibrate, ComesWithinTwoPercentOfTheErrorOfASearchOnTheRawValues) {
  Random random(TestSeed());
  const std::vector<float> x = Activations(8000, random);
  const struct {
    const char* dtype;
    const char* profile;
    bool symmetric;
  } targets[] = {{"int8", "onnx", true},    {"int4", "onnx", true},
                 {"uint8", "onnx", false},  {"uint4", "onnx", false},
                 {"int2", "onnx", true},    {"int8", "ncnn", true},
                 {"uint8", "faiss", false}, {"float4_e2m1fn", "onnx", true}};
  for (const auto& [dtype, profile, symmetric] : targets) {
    const Encoding target{.dtype = dtype, .profile = profile};
    EXPECT_LE(MeanSquaredError(x, CalibrateOn(x, target, "mse")),
              1.02 * SearchedError(x, target, symmetric))
        << dtype << " under " << profile;
  }
}

TEST(Calibrate, WidensTheRangeWhereThatPutsALevelOnACrowdOfValues) {
  std::vector<float> x(1000, -1.1f);
  x.push_back(13.9f);
  // The values' own range has a scale of 1, which leaves the crowd 0.1 from its level.
  EXPECT_NEAR(CalibrateOn(x, {.dtype = "uint4"}, "mse").parameters.scale.at(0), 1.1, 0.02);
}

TEST(Calibrate, TreatsEachGroupAsIfItWereAlone) {
  Random random(TestSeed());
  const std::vector<std::vector<float>> rows = {Activations(500, random), std::vector(500, 3.0f),
                                                Activations(500, random)};
  std::vector<float> x;
  for (const std::vector<float>& row : rows) x.insert(x.end(), row.begin(), row.end());
  const Encoding target{.dtype = "int4", .granularity = {.axis = 0}};
  const Statistics statistics =
      reference::Observe({{{3, 500}, kFloat32}, target.granularity}, AsBytes(x)).statistics;
  for (const char* method : {"percentile", "mse"}) {
    const std::vector<float> scale =
        Calibrate({statistics, target, method}).value().parameters.scale;
    for (size_t i = 0; i < rows.size(); ++i) {
      EXPECT_EQ(scale.at(i), CalibrateOn(rows[i], {.dtype = "int4"}, method).parameters.scale.at(0))
          << method;
    }
  }
}

}  // namespace
}  // namespace quantwire::kernels
