#include "quantwire/kernels/observer.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/reference/formats.h"
#include "kernels/reference/groups.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/describe.h"
#include "tests/kernels/feed.h"
#include "tests/kernels/seed.h"

namespace quantwire::kernels {
namespace {

void MatchReference(int64_t elements, int cases) {
  Random random(TestSeed());
  for (int i = 0; i < cases; ++i) {
    Case which = RandomCase({.target = "float32", .elements = elements}, random);
    const Input& tensor = which.conversion.input;
    Granularity& granularity = which.conversion.target.granularity;
    granularity = RandomGranularity(reference::SliceShape(tensor), random);
    const reference::Observation expected = reference::Observe(tensor, granularity, which.input);
    for (const Engine& engine : Engines(random.Pick({1, 2, 3}))) {
      const Feeding feeding = RandomFeeding(which, random);
      ASSERT_EQ(Difference(expected, Feed(engine, tensor, granularity, which.input, feeding)), "")
          << Describe(which.conversion) << "\n"
          << Describe(engine, feeding);
    }
  }
}

TEST(Observer, FindsTheRangesAndCountsOfTheReference) { MatchReference(500, 300); }

TEST(Observer, FindsThemInTensorsThatThreadsShare) { MatchReference(300'000, 4); }

TEST(Observer, LeavesOutValuesThatAreNotFinite) {
  const std::vector<float> x = {NAN, -2, INFINITY, 5, NAN, -INFINITY, NAN, NAN};
  const auto seen = Feed(Engines().back(), {.shape = {2, 4}, .source = {.dtype = "float32"}},
                         {.axis = 0}, AsBytes(x));
  const reference::Observation expected{
      .statistics = {.min = {-2, INFINITY}, .max = {5, -INFINITY}},
      .count = 8,
      .nan_count = 4,
      .infinite_count = 2};
  EXPECT_EQ(Difference(expected, seen), "");
}

TEST(Calibrate, GivesTheParametersThatConvertComputes) {
  Random random(TestSeed());
  for (int compared = 0; compared < 200;) {
    const auto [conversion, input] = RandomCase({.source = "float32", .elements = 100}, random);
    const Parameters expected = reference::Convert(conversion, input).computed;
    const reference::Family family = reference::FindFormat(conversion.target.dtype).family;
    if (expected == Parameters() || family == reference::Family::kNf4 ||
        family == reference::Family::kMx) {
      continue;
    }
    const auto seen = reference::Observe(conversion.input, conversion.target.granularity, input);
    const absl::StatusOr<Encoding> encoding = Calibrate(
        {.statistics = seen.statistics, .target = conversion.target, .allow_empty = true});
    ASSERT_EQ(encoding.status(), absl::OkStatus()) << Describe(conversion);
    ASSERT_EQ(Difference(expected, encoding->parameters), "") << Describe(conversion);
    ++compared;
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

}  // namespace
}  // namespace quantwire::kernels
