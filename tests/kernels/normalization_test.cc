// What mean, std and unit_length promise. The property tests compare them with the reference in
// every other setting.

#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "kernels/plan/normalization.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/describe.h"
#include "tests/kernels/feed.h"
#include "tests/kernels/random.h"
#include "tests/kernels/seed.h"

namespace quantwire::kernels {
namespace {

using Floats = std::vector<float>;

const Normalization kUnitLength{.unit_length = true};

Conversion Normalizing(std::vector<int64_t> shape, Normalization normalization,
                       const std::string& dtype = "float32") {
  return {.input = {.shape = std::move(shape),
                    .source = {.dtype = dtype},
                    .normalization = std::move(normalization)},
          .target = {.dtype = "float32"}};
}

std::vector<uint32_t> BitsOf(Bytes bytes) {
  std::vector<uint32_t> bits(bytes.size() / sizeof(float));
  std::memcpy(bits.data(), bytes.data(), bytes.size());
  return bits;
}

// Returns the report.
Report ExpectValues(const Conversion& conversion, Bytes input, const Floats& expected) {
  Report report;
  for (const Engine& engine : Engines()) {
    const reference::Outcome outcome = Feed(engine, conversion, input).value();
    EXPECT_EQ(BitsOf(outcome.bytes), BitsOf(AsBytes(expected))) << engine.isa();
    report = outcome.report;
  }
  return report;
}

std::string Refusal(const Conversion& conversion) {
  const absl::Status status = Converter::Create(Engines().back(), conversion).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return std::string(status.message());
}

TEST(Normalization, TakesPixelsWithNoScaleAlongAnyAxis) {
  const std::vector<uint8_t> x = {0, 10, 20, 255};
  Normalization channels{.mean = {10, 15}, .std = {2, -5}};
  ExpectValues(Normalizing({2, 2}, channels, "uint8"), AsBytes(x), {-5, 1, 5, -48});
  channels.channel_axis = 0;
  ExpectValues(Normalizing({2, 2}, channels, "uint8"), AsBytes(x), {-5, 0, -1, -48});
  ExpectValues(Normalizing({4}, {.std = {10}}, "uint8"), AsBytes(x), {0, 1, 2, 25.5f});
}

TEST(Normalization, CountsWhatItMakesInfinite) {
  const Floats x = {FLT_MAX, INFINITY, 1};
  const Report report =
      ExpectValues(Normalizing({3}, {.std = {0.5f}}), AsBytes(x), {INFINITY, INFINITY, 2});
  EXPECT_EQ(report.overflow_count, 1);
}

TEST(UnitLength, IsOfTheSliceAfterMeanAndStd) {
  const Floats x = {4, 5, 100, 1, -1, 100};
  Conversion conversion = Normalizing({2, 3}, {.mean = {1}, .unit_length = true});
  conversion.input.size = {2, 2};
  ExpectValues(conversion, AsBytes(x), {0.6f, 0.8f, 0, -1});
}

TEST(UnitLength, NeitherOverflowsNorUnderflowsAndLeavesZeros) {
  const Floats x = {0x3p125f, 0x4p125f, 0x3p-149f, -0x4p-149f, 0, -0.0f, FLT_MAX, FLT_MAX};
  const float diagonal = std::sqrt(0.5f);
  ExpectValues(Normalizing({4, 2}, kUnitLength), AsBytes(x),
               {0.6f, 0.8f, 0.6f, -0.8f, 0, -0.0f, diagonal, diagonal});
}

TEST(UnitLength, TurnsAllOfAVectorThatIsNotFiniteIntoNan) {
  const Floats x = {1, -NAN, 0, 2, -INFINITY, 0};
  const auto nan = std::bit_cast<float>(0x7FC00000);
  const Report report =
      ExpectValues(Normalizing({3, 2}, kUnitLength), AsBytes(x), {nan, nan, 0, 1, nan, nan});
  EXPECT_EQ(report.nan_count, 4);
}

TEST(UnitLength, KeepsTheOrderOfItsSumWhereThatShows) {
  // Small squares are lost when added to the large one, and count when added to each other.
  constexpr int64_t kRows = 8;
  constexpr int64_t kLength = kMaxVectorLength - 3;
  Random random(TestSeed());
  Floats x(kRows * kLength);
  Floats in_sequence(x.size());
  for (int64_t first = 0; first < std::ssize(x); first += kLength) {
    double sum = 0;
    for (int64_t i = first; i < first + kLength; ++i) {
      x[i] = static_cast<float>(i == first ? random.Real(1, 1.4) : random.Real(1, 1.4) * 0x1p-27);
      sum += double{x[i]} * x[i];
    }
    for (int64_t i = first; i < first + kLength; ++i) {
      in_sequence[i] = static_cast<float>(x[i] * (1 / std::sqrt(sum)));
    }
  }
  const Conversion conversion = Normalizing({kRows, kLength}, kUnitLength);
  const reference::Outcome expected = reference::Convert(conversion, AsBytes(x));
  ASSERT_TRUE(BitsOf(expected.bytes) != BitsOf(AsBytes(in_sequence)));
  for (const Engine& engine : Engines(3)) {
    for (const int64_t piece : {Feeding::kWhole, int64_t{100'000}}) {
      const auto actual = Feed(engine, conversion, AsBytes(x), {.max_piece = piece});
      EXPECT_EQ(Difference(conversion, AsBytes(x), expected, actual), "") << engine.isa();
    }
  }
}

TEST(UnitLength, HoldsNoMoreForMoreVectors) {
  const auto bound = [](int64_t rows) {
    return Converter::Create(Engines().back(), Normalizing({rows, 768}, kUnitLength))
        ->MemoryBound(4096);
  };
  EXPECT_EQ(bound(100), bound(int64_t{1} << 40));
  EXPECT_LT(bound(100), 64 << 10);
}

TEST(Normalization, NamesWhatIsWrong) {
  const auto refusal = [](Normalization normalization) {
    return Refusal(Normalizing({3, 4, 2}, std::move(normalization)));
  };
  EXPECT_EQ(refusal({.std = {1, 0}}), "std[1] is 0, but must be finite and not zero");
  EXPECT_EQ(refusal({.std = {INFINITY}}), "std is inf, but must be finite and not zero");
  EXPECT_EQ(refusal({.mean = {NAN, 0}}), "mean[0] is nan, but must be finite");
  EXPECT_EQ(refusal({.mean = {1, 2, 3}}),
            "mean has 3 values, but channel_axis 2 of shape [3, 4, 2] needs 2, or 1 for all; if "
            "the channels are on axis 0, give that as channel_axis");
  EXPECT_EQ(refusal({.std = {1, 2, 3, 4, 5}, .channel_axis = 1}),
            "std has 5 values, but channel_axis 1 of shape [3, 4, 2] needs 4, or 1 for all");
  EXPECT_EQ(refusal({.mean = {1}, .channel_axis = 3}),
            "channel_axis is 3, but shape [3, 4, 2] allows -3 to 2");
  EXPECT_EQ(refusal({.channel_axis = 0}), "channel_axis is given, but there is no mean or std");
  EXPECT_EQ(Refusal(Normalizing({2, 65'537}, kUnitLength)),
            "unit_length needs vectors of up to 65536 values along the last axis, but the shape is "
            "[2, 65537]");
  EXPECT_NE(Refusal(Normalizing({}, kUnitLength)), "");

  Conversion cast = Normalizing({2}, kUnitLength);
  cast.cast = true;
  EXPECT_EQ(Refusal(cast),
            "normalization is given, but casting and dequantizing take none; quantize or "
            "requantize to the float type instead");

  Conversion half_given = Normalizing({2}, kUnitLength, "uint8");
  half_given.input.source.parameters.zero_point = {128};
  EXPECT_EQ(Refusal(half_given), "source.scale is missing, but uint8 codes need one");
}

}  // namespace
}  // namespace quantwire::kernels
