// Random conversions give the reference's bytes, parameters and counts on every instruction set,
// however they are fed. Each test has a seed of its own; for other cases, run with
// --gtest_shuffle --gtest_repeat=N, and bring a failure back with the seed that is printed.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "kernels/convert/byte_table.h"
#include "kernels/reference/reference.h"
#include "quantwire/kernels/catalog.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/describe.h"
#include "tests/kernels/feed.h"
#include "tests/kernels/seed.h"

namespace quantwire::kernels {
namespace {

void ExpectOutcome(const Engine& engine, const Case& which, const reference::Outcome& expected,
                   const Feeding& feeding) {
  const auto& [conversion, input] = which;
  const std::string difference =
      Difference(conversion, input, expected, Feed(engine, conversion, input, feeding));
  if (difference.empty()) return;
  ADD_FAILURE() << difference << "\n  " << Describe(conversion) << "\n  "
                << Describe(engine, feeding);
}

void MatchReference(const Wish& wish, int cases) {
  Random random(TestSeed());
  for (int i = 0; i < cases && !testing::Test::HasFailure(); ++i) {
    const Case which = RandomCase(wish, random);
    const reference::Outcome expected = reference::Convert(which.conversion, which.input);
    for (const Engine& engine : Engines(random.Pick({1, 2, 3, 7}))) {
      ExpectOutcome(engine, which, expected, RandomFeeding(which, random));
    }
  }
}

template <class Info>
auto EachOf(const std::vector<Info>& listed, bool targets_only = false) {
  std::vector<std::string> names;
  for (const Info& info : listed) {
    if (!targets_only || CanBeTarget(info.name)) names.push_back(info.name);
  }
  return testing::ValuesIn(names);
}

std::string Name(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace(name, '-', '_');
  return name;
}

using Source = testing::TestWithParam<std::string>;
using Target = testing::TestWithParam<std::string>;
using Profile = testing::TestWithParam<std::string>;

TEST_P(Source, IsReadAsByTheReference) { MatchReference({.source = GetParam()}, 20); }
TEST_P(Target, IsWrittenAsByTheReference) { MatchReference({.target = GetParam()}, 40); }
TEST_P(Profile, RoundsAsTheReference) { MatchReference({.profile = GetParam()}, 60); }

INSTANTIATE_TEST_SUITE_P(Each, Source, EachOf(ListTypes()), Name);
INSTANTIATE_TEST_SUITE_P(Each, Target, EachOf(ListTypes(), /*targets_only=*/true), Name);
INSTANTIATE_TEST_SUITE_P(Each, Profile, EachOf(ListProfiles()), Name);

TEST(Converter, MatchesTheReferenceOnTensorsOfManyTiles) {
  MatchReference({.elements = 20'000}, 30);
}

// Where no group's edge cuts a stretch of 16, the loops take parameters by the stretch.
TEST(Converter, MatchesTheReferenceOnRowsOfWholeVectors) {
  Random random(TestSeed());
  for (int i = 0; i < 150 && !HasFailure(); ++i) {
    Wish wish{.elements = i % 10 == 0 ? 40'000 : 2500,
              .row = random.Pick({16, 32, 48, 64, 128, 256, 768, 2304})};
    (i % 3 == 0 ? wish.target : wish.source) = random.Pick({"float32", "bfloat16", "float16"});
    (i % 3 == 0 ? wish.source : wish.target) =
        random.Pick({"int8", "uint4", "int4", "int16", "int32", "float8_e4m3fn", "float4_e2m1fn",
                     "mxfp4", "nf4"});
    const Case which = RandomCase(wish, random);
    const reference::Outcome expected = reference::Convert(which.conversion, which.input);
    for (const Engine& engine : Engines()) {
      ExpectOutcome(engine, which, expected, {.seed = random.Bits()});
      ExpectOutcome(engine, which, expected, RandomFeeding(which, random));
    }
  }
}

TEST(Converter, LooksUpBytesAsTheReferenceRequantizesThem) {
  Random random(TestSeed());
  std::vector<std::byte> codes(4096);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<std::byte>(i);
  for (int i = 0; i < 100 && !HasFailure(); ++i) {
    const std::string profile = random.Pick({"onnx", "litert", "xnnpack", "mindspore"});
    const bool is_signed = profile == "mindspore" || random.OneIn(2);
    const auto encoding = [&](double scale) {
      const auto zero = static_cast<int32_t>(random.Between(0, 255) - (is_signed ? 128 : 0));
      return Encoding{.dtype = is_signed ? "int8" : "uint8",
                      .profile = profile,
                      .parameters = {.scale = {static_cast<float>(scale)}, .zero_point = {zero}}};
    };
    const double ratio = random.Pick({0.5, 0.25, 1.5, 0.1, std::exp2(random.Real(-6, 6))});
    const double sign = profile == "onnx" && random.OneIn(3) ? -1 : 1;
    const Case which{{.input = {.shape = {std::ssize(codes)}, .source = encoding(0.3 * ratio)},
                      .target = encoding(0.3 * sign)},
                     codes};
    const reference::Outcome expected = reference::Convert(which.conversion, which.input);
    for (const Engine& engine : Engines()) ExpectOutcome(engine, which, expected, {});
  }
}

TEST(ByteTable, FitsEveryRoundedLineAndNoCurve) {
  Random random(TestSeed());
  std::array<int, 256> codes{};
  for (int i = 0; i < 200; ++i) {
    const double slope = random.Real(-1, 1);
    const double zero = random.Real(0, 255);
    // LiteRT's two roundings lean away from zero by up to a quarter.
    for (int x = 0; x < 256; ++x) {
      const double exact = slope * (x - zero);
      codes[x] = static_cast<int>(std::lround(exact + std::copysign(0.25, exact)));
    }
    EXPECT_TRUE(FitByteTable(codes, true, 0, 0)) << slope << " " << zero;
  }
  for (int x = 0; x < 256; ++x) codes[x] = x * x / 256;
  EXPECT_FALSE(FitByteTable(codes, true, 0, 0));
}

TEST(Converter, NormalizesAsTheReference) {
  MatchReference({.normalized = true}, 200);
  MatchReference({.target = "float32", .normalized = true}, 100);
  MatchReference({.elements = 20'000, .normalized = true}, 20);
}

TEST(Converter, MatchesTheReferenceOnTensorsThatThreadsShare) {
  Random random(TestSeed());
  for (int i = 0; i < 6; ++i) {
    const Case which = RandomSharedCase({.normalized = i == 0}, random);
    const reference::Outcome expected = reference::Convert(which.conversion, which.input);
    for (const Engine& engine : Engines(random.Pick({2, 3, 7}))) {
      ExpectOutcome(engine, which, expected, {.seed = random.Bits()});
    }
  }
}

// Makes this thread round upward and flush subnormals, as a host might.
void UpsetFloatMode() {
  std::fesetround(FE_UPWARD);
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  asm volatile("msr fpcr, %0" : : "r"(mode | 1 << 24));
#endif
}

TEST(Converter, MatchesTheReferenceInAnyFloatModeAndLeavesThatAsItWas) {
  Random random(TestSeed());
  for (int i = 0; i < 100 && !HasFailure(); ++i) {
    const Case which = i == 0 ? RandomSharedCase({.source = "float32", .target = "int8"}, random)
                              : RandomCase({}, random);
    const reference::Outcome expected = reference::Convert(which.conversion, which.input);
    UpsetFloatMode();
    // A new engine's threads take on the mode of the one that first uses it.
    const auto actual = Feed(*Engine::Create({.threads = 2}), which.conversion, which.input);
    const volatile float tiny = 1e-40f;
    const volatile float one = 1;
    EXPECT_EQ(std::bit_cast<uint32_t>(tiny * 2), 0);
    EXPECT_GT(one + 1e-20f, 1);
    std::fesetenv(FE_DFL_ENV);
    EXPECT_EQ(Difference(which.conversion, which.input, expected, actual), "")
        << Describe(which.conversion);
  }
}

template <class T>
std::vector<T> Repeat(const std::vector<T>& values, int64_t times) {
  std::vector<T> repeated;
  repeated.reserve(values.size() * times);
  for (int64_t i = 0; i < times; ++i) repeated.insert(repeated.end(), values.begin(), values.end());
  return repeated;
}

// Copies of a small case along a new first axis have copies of its result, which spares the
// reference all but the first.
void MatchReferenceWhenStacked(Case which, int64_t bytes, Random& random) {
  reference::Outcome expected = reference::Convert(which.conversion, which.input);
  const int64_t times = bytes / std::ssize(expected.bytes) + 1;
  which.input = Repeat(which.input, times);
  which.conversion.input.shape.insert(which.conversion.input.shape.begin(), times);
  expected.shape = which.conversion.input.shape;
  expected.bytes = Repeat(expected.bytes, times);
  Report& report = expected.report;
  for (int64_t* n : {&report.count, &report.clipped_low, &report.clipped_high, &report.nan_count,
                     &report.overflow_count}) {
    *n *= times;
  }
  ExpectOutcome(Engines(2).back(), which, expected, {.seed = random.Bits()});
  if (Engines().size() > 2) {
    ExpectOutcome(Engines(1)[1], which, expected, {.seed = random.Bits()});
  }
}

TEST(Converter, MatchesTheReferenceOnResultsBeyondTheCache) {
  Random random(TestSeed());
  const Encoding floats{.dtype = "float32"};
  const Encoding whole{.dtype = "int8", .parameters = {.scale = {0.1f}, .zero_point = {-3}}};
  Encoding columns{.dtype = "uint16", .granularity = {.axis = -1}};
  for (int i = 0; i < 77; ++i) columns.parameters.scale.push_back(RandomScale(random));
  for (const auto& [source, target] :
       {std::pair(floats, whole), {whole, floats}, {floats, columns}, {columns, floats}}) {
    const Conversion conversion{.input = {.shape = {13, 77}, .source = source}, .target = target};
    MatchReferenceWhenStacked({conversion, RandomInput(conversion, random)}, 17 << 20, random);
  }
}

TEST(Engine, ServesManyCallersAtOnce) {
  const Engine& engine = Engines(3).back();
  Engines(2);  // Makes those that the cases are drawn with, before the callers race to.
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&engine, seed = TestSeed() + caller] {
      Random random(seed);
      const Case which = RandomSharedCase({.source = "float32"}, random);
      const reference::Outcome expected = reference::Convert(which.conversion, which.input);
      for (uint64_t i = 0; i < 8; ++i) ExpectOutcome(engine, which, expected, {.seed = i});
    });
  }
}

}  // namespace
}  // namespace quantwire::kernels
