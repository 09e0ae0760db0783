#include "quantwire/kernels/observer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/reference/groups.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/describe.h"
#include "tests/kernels/feed.h"
#include "tests/kernels/seed.h"

namespace quantwire::kernels {
namespace {

const Encoding kFloat32{.dtype = "float32"};

void MatchReference(bool shared, int cases) {
  Random random(TestSeed());
  for (int i = 0; i < cases; ++i) {
    Case which = shared ? RandomSharedCase({.target = "float32", .normalized = i == 0}, random)
                        : RandomCase({.target = "float32", .normalized = i % 4 == 0}, random);
    const Input& tensor = which.conversion.input;
    Granularity& granularity = which.conversion.target.granularity;
    granularity = RandomGranularity(reference::SliceShape(tensor), random);
    const Observation observation{tensor, granularity, random.OneIn(3)};
    const reference::Observed expected = reference::Observe(observation, which.input);
    for (const Engine& engine : Engines(shared ? random.Pick({2, 3}) : 1)) {
      const Feeding feeding =
          shared ? Feeding{.seed = random.Bits()} : RandomFeeding(which, random);
      ASSERT_EQ(Difference(expected, Feed(engine, observation, which.input, feeding)), "")
          << Describe(which.conversion) << "\n"
          << Describe(engine, feeding);
    }
  }
}

TEST(Observer, FindsTheStatisticsOfTheReference) { MatchReference(/*shared=*/false, 300); }

TEST(Observer, FindsThemInLargeTensorsThatThreadsShare) { MatchReference(/*shared=*/true, 4); }

TEST(Observer, LeavesOutValuesThatAreNotFinite) {
  const std::vector<float> x = {NAN, -2, INFINITY, 5, NAN, -INFINITY, NAN, NAN};
  const reference::Observed expected{.statistics = {.min = {-2, INFINITY},
                                                    .max = {5, -INFINITY},
                                                    .bins = {0x40A0, 0xC000},
                                                    .bin_counts = {1, 1}},
                                     .count = 8,
                                     .nan_count = 4,
                                     .infinite_count = 2};
  const Observation rows{.input = {{2, 4}, kFloat32}, .granularity = {.axis = 0}};
  EXPECT_EQ(Difference(expected, Feed(Engines().back(), rows, AsBytes(x))), "");
}

TEST(Observer, CountsABinPastWhatNarrowCountersHold) {
  const std::vector<float> x(3 * 70'000, 1.5f);
  for (const Engine& engine : Engines(2)) {
    const Observation whole{.input = {{70'000, 3}, kFloat32}};
    EXPECT_EQ(Feed(engine, whole, AsBytes(x)).value().statistics.bin_counts,
              std::vector<int64_t>{210'000});
    const Observation columns{whole.input, {.axis = 1}};
    EXPECT_EQ(Feed(engine, columns, AsBytes(x)).value().statistics.bin_counts,
              std::vector<int64_t>(3, 70'000));
  }
}

TEST(Observer, CountsExactlyWithMoreGroupsThanItsTablesHaveRoomFor) {
  Random random(TestSeed());
  const Observation columns{.input = {{3, 30'000}, kFloat32}, .granularity = {.axis = 1}};
  const std::vector<std::byte> input = RandomInput({columns.input, {.dtype = "int8"}}, random);
  EXPECT_EQ(Difference(reference::Observe(columns, input),
                       Feed(Engines(2).back(), columns, input, {.max_piece = 100'000})),
            "");
}

// As the proto tells clients to.
void Merge(const reference::Observed& part, reference::Observed& all) {
  const Statistics& more = part.statistics;
  Statistics& sum = all.statistics;
  sum.min.resize(more.min.size(), INFINITY);
  sum.max.resize(more.max.size(), -INFINITY);
  for (size_t i = 0; i < more.min.size(); ++i) {
    sum.min[i] = std::min(sum.min[i], more.min[i]);
    sum.max[i] = std::max(sum.max[i], more.max[i]);
  }
  sum.bins.insert(sum.bins.end(), more.bins.begin(), more.bins.end());
  sum.bin_counts.insert(sum.bin_counts.end(), more.bin_counts.begin(), more.bin_counts.end());
  SortBins(sum);
  all.count += part.count;
  all.nan_count += part.nan_count;
  all.infinite_count += part.infinite_count;
}

TEST(Observer, GivesStatisticsThatMergeExactlyInAnySplitAndOrder) {
  Random random(TestSeed());
  for (int i = 0; i < 40; ++i) {
    const int64_t rows = random.Size(100);
    const int64_t width = random.Size(70);
    const Granularity groups = random.OneIn(3) ? Granularity{} : Granularity{.axis = 1};
    const Input tensor{{rows, width}, kFloat32};
    const std::vector<std::byte> input =
        RandomInput({tensor, {.dtype = "int8", .granularity = groups}}, random);

    reference::Observed all;
    // Batches come off either end of the rows that are left.
    for (int64_t first = 0, end = rows; first < end;) {
      const int64_t size = random.Size(end - first);
      const bool from_front = random.OneIn(2);
      const Bytes batch =
          Bytes(input).subspan((from_front ? first : end - size) * width * 4, size * width * 4);
      const Observation part{{{size, width}, kFloat32}, groups};
      Merge(Feed(random.Pick(Engines()), part, batch).value(), all);
      (from_front ? first : end) += from_front ? size : -size;
    }
    ASSERT_EQ(Difference(reference::Observe({tensor, groups}, input), all), "");
  }
}

}  // namespace
}  // namespace quantwire::kernels
