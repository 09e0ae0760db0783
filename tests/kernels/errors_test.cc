// Bad input gets an error that names the field, the value and what is allowed.

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/observer.h"
#include "tests/kernels/feed.h"

namespace quantwire::kernels {
namespace {

using Words = std::initializer_list<const char*>;

testing::AssertionResult Mentions(const absl::Status& status, Words words) {
  for (const char* word : words) {
    if (std::string(status.message()).find(word) == std::string::npos) {
      return testing::AssertionFailure() << "no \"" << word << "\" in " << status;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Invalid(const absl::Status& status, Words words) {
  if (!absl::IsInvalidArgument(status)) return testing::AssertionFailure() << status;
  return Mentions(status, words);
}

testing::AssertionResult Exhausted(const absl::Status& status, const char* limit) {
  if (absl::IsResourceExhausted(status) && LimitName(status) == limit) {
    return Mentions(status, {limit});
  }
  return testing::AssertionFailure() << status;
}

const Encoding kFloat32{.dtype = "float32"};
const Encoding kInt8{.dtype = "int8", .parameters = {.scale = {1}}};

const Engine& Best() { return Engines().back(); }

absl::Status Open(Conversion conversion, const Limits& limits = {}) {
  return Converter::Create(Best(), std::move(conversion), limits).status();
}

absl::Status Open(const Encoding& source, const Encoding& target,
                  const std::vector<int64_t>& shape = {4, 6}) {
  return Open({.input = {.shape = shape, .source = source}, .target = target});
}

absl::Status To(const Encoding& target) { return Open(kFloat32, target); }
absl::Status From(const Encoding& source) { return Open(source, kFloat32); }

Encoding Int8(Parameters parameters, Granularity granularity = {}) {
  return {
      .dtype = "int8", .granularity = std::move(granularity), .parameters = std::move(parameters)};
}

Encoding Under(const char* profile, Encoding encoding) {
  encoding.profile = profile;
  return encoding;
}

// Steps until the converter has taken all that it can.
absl::Status Push(Converter& converter, Bytes input) {
  std::vector<std::byte> room(1 << 16);
  for (;;) {
    const absl::StatusOr<Progress> step = converter.Step(input, room);
    if (!step.ok() || (step->consumed == 0 && step->produced == 0)) return step.status();
    input = input.subspan(step->consumed);
  }
}

TEST(BadInput, AScaleMustBeFiniteAndNotZero) {
  for (const auto& [scale, text] :
       {std::pair(0.0f, "0"), {-0.0f, "0"}, {NAN, "nan"}, {INFINITY, "inf"}, {-INFINITY, "-inf"}}) {
    EXPECT_TRUE(Invalid(To(Int8({.scale = {scale}})), {"target.scale", text, "finite"}));
    EXPECT_TRUE(Invalid(From(Int8({.scale = {scale}})), {"source.scale", text, "finite"}));
    EXPECT_TRUE(Invalid(To(Int8({.scale = {1, 1, scale, 1}}, {.axis = 0})), {"target.scale[2]"}));
    EXPECT_TRUE(Invalid(To(Under("ncnn", Int8({.multiplier = {scale}}))), {"target.multiplier"}));
  }
}

TEST(BadInput, OnlyRa8RefusesANegativeScaleAndOnlyToQuantize) {
  const Encoding negative = Int8({.scale = {-0.5f}});
  EXPECT_TRUE(Invalid(To(Under("ra8", negative)), {"target.scale", "-0.5", "above zero"}));
  EXPECT_EQ(From(Under("ra8", negative)), absl::OkStatus());
  EXPECT_EQ(To(negative), absl::OkStatus());
}

TEST(BadInput, AZeroPointLiesInTheTypesRange) {
  EXPECT_TRUE(Invalid(To(Int8({.scale = {1}, .zero_point = {128}})),
                      {"target.zero_point", "128", "-128", "127"}));
  EXPECT_TRUE(Invalid(From({.dtype = "uint16", .parameters = {.scale = {1}, .zero_point = {-1}}}),
                      {"source.zero_point", "-1", "65535"}));
  EXPECT_TRUE(Invalid(To(Under("ncnn", Int8({.scale = {1}, .zero_point = {1}}))),
                      {"target.zero_point", "1", "0"}));
}

TEST(BadInput, AnOffsetMustBeFinite) {
  EXPECT_TRUE(Invalid(To(Int8({.scale = {1}, .offset = {NAN}})), {"target.offset", "finite"}));
}

TEST(BadInput, ParametersMustMatchTheGroups) {
  EXPECT_TRUE(Invalid(To(Int8({.scale = {1, 1, 1}}, {.axis = 1})), {"target.scale", "3", "6"}));
  EXPECT_TRUE(Invalid(To(Int8({.scale = {1, 1, 1, 1, 1}}, {.axis = 0})), {"scale", "5", "4"}));
  EXPECT_TRUE(Invalid(From(Int8({.scale = {1, 1, 1, 1}, .zero_point = {0, 0}}, {.axis = 0})),
                      {"source.zero_point", "2", "4"}));
  EXPECT_TRUE(Invalid(To(Int8({.scale = {1, 1, 1, 1}}, {.axis = 1, .block_size = 4})),
                      {"target.scale", "4", "8"}));
  EXPECT_TRUE(Invalid(To(Int8({.scale = {1}, .offset = {1, 2}})), {"target.offset", "2"}));
}

TEST(BadInput, SeveralScalesWithNoAxisAreNotGuessedAt) {
  EXPECT_TRUE(Invalid(To(Int8({.scale = {1, 1, 1, 1}})), {"target.scale", "4", "axis"}));
}

TEST(BadInput, AQuantizedSourceNeedsAScale) {
  EXPECT_TRUE(Invalid(From({.dtype = "int8"}), {"source.scale"}));
}

TEST(BadInput, ParametersThatWouldBeIgnoredAreRefused) {
  EXPECT_TRUE(Invalid(To({.dtype = "float16", .parameters = {.scale = {2}}}), {"target", "scale"}));
  EXPECT_TRUE(Invalid(To(Int8({.zero_point = {3}})), {"target.zero_point", "scale"}));
  EXPECT_TRUE(Invalid(To(Int8({.multiplier = {2}})), {"target.multiplier", "ncnn"}));
  EXPECT_TRUE(Invalid(To(Under("ncnn", Int8({.scale = {2}, .multiplier = {2}}))), {"multiplier"}));
  EXPECT_TRUE(Invalid(To({.dtype = "q8_0", .parameters = {.scale = {2}}}), {"q8_0"}));
  EXPECT_TRUE(Invalid(To({.dtype = "float8_e5m2", .parameters = {.scale = {1}, .zero_point = {1}}}),
                      {"target.zero_point"}));
}

TEST(BadInput, GroupsMustFitTheShape) {
  EXPECT_TRUE(Invalid(To(Int8({}, {.axis = 2})), {"target.axis", "2", "-2", "1"}));
  EXPECT_TRUE(Invalid(To(Int8({}, {.axis = -3})), {"target.axis", "-3"}));
  EXPECT_TRUE(Invalid(To(Int8({}, {.axis = INT64_MIN})), {"target.axis"}));
  EXPECT_TRUE(Invalid(Open(kFloat32, Int8({}, {.axis = 0}), {}), {"target.axis"}));
  EXPECT_TRUE(Invalid(To(Int8({}, {.axis = 1, .block_size = 0})), {"target.block_size", "0"}));
  EXPECT_TRUE(Invalid(To(Int8({}, {.axis = 1, .block_size = -4})), {"target.block_size", "-4"}));
  EXPECT_TRUE(Invalid(To(Int8({}, {.block_size = 4})), {"target.block_size", "axis"}));
  EXPECT_TRUE(Invalid(To(Int8({}, {.block_shape = {2}})), {"target.block_shape"}));
  EXPECT_TRUE(Invalid(To(Int8({}, {.block_shape = {2, -1}})), {"target.block_shape", "-1"}));
  EXPECT_TRUE(Invalid(To(Int8({}, {.axis = 0, .block_shape = {2, 2}})), {"block_shape", "axis"}));
  EXPECT_EQ(To(Int8({}, {.axis = 1, .block_size = INT64_MAX})), absl::OkStatus());
}

TEST(BadInput, BlockFormatsNeedRowsOfWholeBlocks) {
  for (const char* dtype : {"q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "mxfp4", "mxfp8_e4m3"}) {
    EXPECT_TRUE(Invalid(Open(kFloat32, {.dtype = dtype}, {4, 48}), {dtype, "48", "32"}));
    EXPECT_TRUE(Invalid(Open(kFloat32, {.dtype = dtype}, {}), {dtype, "32"}));
  }
  EXPECT_TRUE(Invalid(Open({.dtype = "q4_0"}, kFloat32, {4, 48}), {"q4_0", "48", "32"}));
}

TEST(BadInput, AnMxScaleIsAPowerOfTwo) {
  EXPECT_TRUE(Invalid(Open({.dtype = "mxfp4", .parameters = {.scale = {3}}}, kFloat32, {32}),
                      {"source.scale", "3"}));
}

TEST(BadInput, AClampIsARangeOfCodes) {
  Encoding target = kInt8;
  target.clamp = {5, 4};
  EXPECT_TRUE(Invalid(To(target), {"target.clamp", "5", "4"}));
  target.clamp = {200, 300};
  EXPECT_TRUE(Invalid(To(target), {"target.clamp", "200", "127"}));
  EXPECT_TRUE(Invalid(To({.dtype = "float8_e5m2", .clamp = Clamp{0, 1}}), {"target.clamp"}));
}

TEST(BadInput, ASliceLiesInsideTheShape) {
  const auto slice = [](std::vector<int64_t> begin, std::vector<int64_t> size) {
    return Open({.input = {{4, 6}, kFloat32, std::move(begin), std::move(size)}, .target = kInt8});
  };
  EXPECT_TRUE(Invalid(slice({0, 7}, {}), {"begin", "7", "6"}));
  EXPECT_TRUE(Invalid(slice({-1, 0}, {}), {"begin", "-1"}));
  EXPECT_TRUE(Invalid(slice({0, 2}, {4, 5}), {"size", "5"}));
  EXPECT_TRUE(Invalid(slice({}, {4, -1}), {"size", "-1"}));
  EXPECT_TRUE(Invalid(slice({1, 1}, {1, INT64_MAX}), {"size"}));
  EXPECT_TRUE(Invalid(slice({1}, {}), {"begin"}));
  EXPECT_TRUE(Invalid(slice({}, {1, 1, 1}), {"size"}));
  EXPECT_EQ(slice({4, 6}, {0, 0}), absl::OkStatus());
}

TEST(BadInput, AShapeHasAtMostEightAxesAndASizeThatFits) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  EXPECT_TRUE(Invalid(Open(kFloat32, kInt8, {2, -3}), {"shape", "-3"}));
  EXPECT_TRUE(Invalid(Open(kFloat32, kInt8, {1, 1, 1, 1, 1, 1, 1, 1, 1}), {"shape", "9", "8"}));
  EXPECT_TRUE(Invalid(Open(kFloat32, kInt8, {kHuge, kHuge}), {"shape", "4294967296"}));
  // The elements fit in 64 bits here, but the bytes do not.
  EXPECT_TRUE(Invalid(Open(kFloat32, kInt8, {int64_t{1} << 62}), {"shape"}));
  EXPECT_TRUE(Invalid(Open(kInt8, kFloat32, {int64_t{1} << 62}), {"shape"}));
}

TEST(BadInput, AnUnknownNameGetsTheKnownOnes) {
  EXPECT_TRUE(Invalid(To({.dtype = "int9"}), {"target.dtype", "int9", "uint16"}));
  EXPECT_TRUE(Invalid(From({}), {"source.dtype", "float32"}));
  EXPECT_TRUE(Invalid(To(Under("onyx", kInt8)), {"target.profile", "onyx", "onnx", "ncnn"}));
  EXPECT_TRUE(Invalid(From(Under("onyx", kInt8)), {"source.profile", "onyx"}));
  EXPECT_TRUE(Invalid(To({.dtype = "int8", .scale_dtype = "int8"}), {"scale_dtype", "bfloat16"}));
  EXPECT_TRUE(Invalid(Engine::Create({.isa = "mmx"}).status(), {"isa", "mmx", "scalar"}));
  EXPECT_TRUE(Invalid(Engine::Create({.threads = -1}).status(), {"threads", "-1"}));
}

TEST(BadInput, SomeTypesAreOnlyRead) {
  EXPECT_TRUE(Invalid(To({.dtype = "float64"}), {"target.dtype", "float64"}));
}

TEST(BadInput, NoScaleIsComputedForInt32) {
  EXPECT_TRUE(Invalid(To({.dtype = "int32"}), {"target.scale", "int32", "bias"}));
}

TEST(BadInput, AProfileSaysWhatItCovers) {
  const Encoding uint16{.dtype = "uint16", .parameters = {.scale = {1}}};
  for (const char* profile : {"ncnn", "odp", "ra8", "pytorch-eager", "xnnpack", "litert"}) {
    EXPECT_TRUE(Invalid(To(Under(profile, uint16)), {profile, "uint16", "int8"}));
  }
  EXPECT_TRUE(Invalid(To({.dtype = "float8_e5m2", .profile = "ncnn"}), {"ncnn", "int8"}));
  EXPECT_TRUE(Invalid(To(Under("one", kInt8)), {"one", "dequantiz"}));
  EXPECT_TRUE(Invalid(To(Under("mindspore", kInt8)), {"mindspore", "requantiz"}));
  EXPECT_TRUE(Invalid(From(Under("one", uint16)), {"one", "uint16"}));
  EXPECT_TRUE(Invalid(From(Under("one-neon", Int8({.scale = {1, 1, 1, 1}}, {.axis = 0}))),
                      {"one-neon", "one scale"}));
}

TEST(BadInput, XnnpackRequantizesOnlyBetweenScalesThatItAccepts) {
  const auto from = [](float scale) {
    return Open(Int8({.scale = {scale}}), Under("xnnpack", kInt8));
  };
  EXPECT_EQ(from(128), absl::OkStatus());
  EXPECT_EQ(from(1.0f / 256), absl::OkStatus());
  EXPECT_TRUE(Invalid(from(128.01f), {"xnnpack", "128"}));
  EXPECT_TRUE(Invalid(from(0.0039f), {"xnnpack", "256"}));
}

TEST(BadInput, ACastIsBetweenFloatTypes) {
  EXPECT_TRUE(Invalid(Open({.input = {{4}, kFloat32}, .target = {.dtype = "int8"}, .cast = true}),
                      {"cast"}));
}

TEST(BadInput, TooFewOrTooManyBytesAreAnError) {
  const Conversion conversion{.input = {{4, 6}, kFloat32}, .target = kInt8};
  for (const int size : {0, 95}) {
    Converter converter = Converter::Create(Best(), conversion).value();
    ASSERT_EQ(Push(converter, std::vector<std::byte>(size)), absl::OkStatus());
    EXPECT_TRUE(Invalid(converter.Finish().status(), {"96"}));
  }
  Converter at_once = Converter::Create(Best(), conversion).value();
  EXPECT_TRUE(Invalid(Push(at_once, std::vector<std::byte>(97)), {"96"}));
  Converter later = Converter::Create(Best(), conversion).value();
  ASSERT_EQ(Push(later, std::vector<std::byte>(96)), absl::OkStatus());
  EXPECT_TRUE(Invalid(Push(later, std::vector<std::byte>(1)), {"96"}));
}

TEST(BadInput, BytesAfterTheSliceAreStillExpected) {
  Converter converter =
      Converter::Create(Best(), {.input = {{4, 6}, kFloat32, {}, {1, 6}}, .target = kInt8}).value();
  ASSERT_EQ(Push(converter, std::vector<std::byte>(48)), absl::OkStatus());
  EXPECT_TRUE(Invalid(converter.Finish().status(), {"96"}));
}

TEST(BadInput, AnObserverChecksItsGroupsAndItsLength) {
  const Input tensor{{4, 6}, kFloat32};
  EXPECT_TRUE(Invalid(Observer::Create(Best(), {tensor, {.axis = 2}}).status(), {"axis", "2"}));
  for (const int size : {95, 97}) {
    EXPECT_TRUE(
        Invalid(Feed(Best(), Observation{tensor}, std::vector<std::byte>(size)).status(), {"96"}));
  }
}

TEST(BadInput, CalibrateNeedsSoundStatisticsAndATargetToComplete) {
  const auto calibrate = [](Statistics statistics, Encoding target = {.dtype = "int8"},
                            const char* method = "") {
    return Calibrate({std::move(statistics), std::move(target), method}).status();
  };
  EXPECT_TRUE(Invalid(calibrate({{0}, {1, 2}}), {"min", "max"}));
  EXPECT_TRUE(Invalid(calibrate({{INFINITY}, {-INFINITY}}), {"finite"}));
  EXPECT_TRUE(Invalid(calibrate({{NAN}, {1}}), {"min"}));
  EXPECT_TRUE(Invalid(calibrate({{0}, {INFINITY}}), {"max"}));
  EXPECT_TRUE(Invalid(calibrate({{2}, {1}}), {"min"}));
  EXPECT_TRUE(Invalid(calibrate({{0, 0}, {1, 1}}), {"axis"}));
  EXPECT_TRUE(Invalid(calibrate({{0}, {1}}, kInt8), {"target"}));
  EXPECT_TRUE(Invalid(calibrate({{0}, {1}}, kFloat32), {"float32"}));
  EXPECT_TRUE(Invalid(calibrate({{0}, {1}}, {.dtype = "int8"}, "best"), {"best", "minmax"}));
}

TEST(BadInput, CalibrateNeedsASoundHistogramAndAShare) {
  const auto calibrate = [](std::vector<int64_t> bins, std::vector<int64_t> counts,
                            const char* method = "mse", std::optional<double> percentile = {}) {
    const Statistics statistics{{1}, {2}, std::move(bins), std::move(counts)};
    return Calibrate({statistics, {.dtype = "int8"}, method, false, percentile}).status();
  };
  // The bins of 1 and of 2.
  const std::vector<int64_t> bins = {0x3F80, 0x4000};
  EXPECT_EQ(calibrate(bins, {INT64_MAX, INT64_MAX}), absl::OkStatus());
  EXPECT_TRUE(Invalid(calibrate({}, {}), {"histogram", "mse", "range_only"}));
  EXPECT_TRUE(Invalid(calibrate(bins, {1}), {"bins", "bin_counts"}));
  EXPECT_TRUE(Invalid(calibrate(bins, {1, 0}), {"bin_counts[1]", "0"}));
  for (const int64_t second : {0x3F80, 0x3F00, 0x4100, 0x7FC0, 0x14000, -1}) {
    EXPECT_TRUE(Invalid(calibrate({0x3F80, second}, {1, 1}), {"bins[1]"}));
  }
  for (const double share : {0.0, -1.0, 100.5, std::nan("")}) {
    EXPECT_TRUE(Invalid(calibrate(bins, {1, 1}, "percentile", share), {"percentile", "100"}));
  }
  EXPECT_TRUE(Invalid(calibrate(bins, {1, 1}, "minmax", 99), {"percentile"}));
}

TEST(BadInput, AFloatRangeIsFiniteInOrderAndForTheProfilesThatHaveOne) {
  const auto range = [](Parameters parameters, Granularity granularity = {}) {
    return Under("sentence-transformers", Int8(std::move(parameters), std::move(granularity)));
  };
  EXPECT_EQ(To(range({.min = {2}, .max = {2}})), absl::OkStatus());
  EXPECT_TRUE(Invalid(To(range({.min = {3}, .max = {2}})), {"target.m", "3", "2"}));
  EXPECT_TRUE(Invalid(To(range({.min = {NAN}, .max = {2}})), {"target.min", "nan"}));
  EXPECT_TRUE(Invalid(From(range({.min = {0}, .max = {INFINITY}})), {"source.max", "inf"}));
  EXPECT_TRUE(Invalid(To(range({.min = {-3e38f}, .max = {3e38f}})), {"target.m", "3e+38"}));
  EXPECT_TRUE(Invalid(To(range({.min = {0}})), {"target.m", "max"}));
  EXPECT_TRUE(Invalid(From(range({})), {"source.min"}));
  EXPECT_TRUE(Invalid(To(range({.min = {0, 0}, .max = {1, 1}}, {.axis = 1})), {"target.m", "6"}));
  EXPECT_TRUE(Invalid(To(range({.scale = {1}})), {"target.scale", "min"}));
  EXPECT_TRUE(Invalid(To(Int8({.min = {0}, .max = {1}})), {"target.m", "faiss"}));
  EXPECT_TRUE(Invalid(To({.dtype = "int8", .profile = "faiss"}), {"faiss", "int8", "uint8"}));
}

TEST(BadInput, ABitHasNoParameters) {
  EXPECT_TRUE(Invalid(To({.dtype = "bit", .parameters = {.scale = {1}}}), {"target.scale", "bit"}));
  EXPECT_TRUE(Invalid(To({.dtype = "bit", .granularity = {.axis = 0}}), {"target.axis"}));
  EXPECT_TRUE(Invalid(Calibrate({{{0}, {1}}, {.dtype = "bit"}}).status(), {"bit"}));
}

TEST(BadInput, CompressedTensorsIsSymmetric) {
  EXPECT_TRUE(Invalid(To({.dtype = "mxfp4", .profile = "compressed-tensors", .symmetric = false}),
                      {"target.symmetric", "compressed-tensors"}));
}

// A scale for each of 100 rows of 8.
class StreamedScales : public testing::Test {
 protected:
  static Conversion Header(std::vector<std::string> streamed) {
    return {.input = {.shape = {100, 8}, .source = kFloat32, .streamed = std::move(streamed)},
            .target = Int8({}, {.axis = 0})};
  }
  absl::Status PushScales(int count, float scale = 1) {
    return converter_.PushParameters({}, {.scale = std::vector<float>(count, scale)});
  }
  absl::Status PushRows(int rows) { return Push(converter_, std::vector<std::byte>(rows * 32)); }

  Converter converter_ =
      Converter::Create(Best(), Header({"target.scale"}), {.max_parameters = 16}).value();
};

TEST_F(StreamedScales, AreNamedOnceAndNotAlsoGiven) {
  EXPECT_TRUE(Invalid(Open(Header({"target.size"})), {"streamed", "target.size", "zero_point"}));
  Conversion both = Header({"target.scale"});
  both.target.parameters.scale.assign(100, 1);
  EXPECT_TRUE(Invalid(Open(both), {"target.scale", "streamed"}));
  EXPECT_TRUE(Invalid(converter_.PushParameters({}, {.zero_point = {1}}), {"target.zero_point"}));
}

TEST_F(StreamedScales, MustNotArriveAfterTheirData) {
  ASSERT_EQ(PushScales(2), absl::OkStatus());
  ASSERT_EQ(PushRows(2), absl::OkStatus());
  EXPECT_TRUE(Invalid(PushRows(98), {"target.scale"}));
}

TEST_F(StreamedScales, MustNotRunTooFarAhead) {
  ASSERT_EQ(PushScales(64), absl::OkStatus());
  EXPECT_TRUE(Exhausted(PushScales(30), "max_parameters"));
}

TEST_F(StreamedScales, MustNotOutnumberTheGroups) {
  ASSERT_EQ(PushScales(60), absl::OkStatus());
  ASSERT_EQ(PushRows(60), absl::OkStatus());
  EXPECT_TRUE(Invalid(PushScales(41), {"target.scale", "100"}));
}

TEST_F(StreamedScales, AreCheckedDeepInTheStream) {
  ASSERT_EQ(PushScales(60), absl::OkStatus());
  ASSERT_EQ(PushRows(60), absl::OkStatus());
  EXPECT_TRUE(Invalid(PushScales(1, NAN), {"target.scale[60]", "nan"}));
}

absl::Status Nvfp4(Parameters parameters, const Limits& limits = {}) {
  return Open({.input = {.shape = {2, 16}, .source = kFloat32},
               .target = {.dtype = "nvfp4", .parameters = std::move(parameters)}},
              limits);
}

TEST(TensorScale, IsOnePositiveValueForNvfp4Alone) {
  EXPECT_TRUE(Invalid(To(Int8({.tensor_scale = {1}})), {"target.tensor_scale", "int8"}));
  EXPECT_TRUE(Invalid(Nvfp4({.tensor_scale = {1, 2}}), {"target.tensor_scale", "2 values"}));
  for (const float fault : {0.0f, -1.0f, 1e-37f, NAN, INFINITY}) {
    EXPECT_TRUE(Invalid(Nvfp4({.tensor_scale = {fault}}), {"target.tensor_scale", "finite"}));
  }
}

TEST(TensorScale, GoesWithGivenScalesWhichAreFloat8) {
  EXPECT_EQ(Nvfp4({.scale = {0x1p-9f, 448}, .tensor_scale = {1}}), absl::OkStatus());
  EXPECT_TRUE(Invalid(Nvfp4({.scale = {1, 1}}), {"target.tensor_scale is missing"}));
  EXPECT_TRUE(Invalid(Open({.dtype = "nvfp4", .parameters = {.scale = {1}}}, kFloat32, {16}),
                      {"source.tensor_scale is missing"}));
  for (const float fault : {-1.0f, 0x1.8p-9f, 1.1f, 480.0f, NAN, INFINITY}) {
    EXPECT_TRUE(Invalid(Nvfp4({.scale = {1, fault}, .tensor_scale = {1}}),
                        {"target.scale[1]", "float8_e4m3fn"}));
  }
}

TEST(TensorScale, GoesWithAScaleOfZeroOnlyInASource) {
  const Parameters zero{.scale = {1, 0}, .tensor_scale = {1}};
  EXPECT_EQ(Open({.dtype = "nvfp4", .parameters = zero}, kFloat32, {32}), absl::OkStatus());
  EXPECT_TRUE(Invalid(Nvfp4(zero), {"target.scale[1]", "not zero"}));
}

TEST(TensorScale, HoldsTheWholeTensorBackUnlessItIsGiven) {
  EXPECT_TRUE(Exhausted(Nvfp4({}, {.max_group_span = 64}), "max_group_span"));
  EXPECT_EQ(Nvfp4({.tensor_scale = {1}}, {.max_group_span = 64}), absl::OkStatus());
}

absl::Status Weigh(const char* dtype, std::vector<int64_t> shape, std::vector<float> importance,
                   const Limits& limits = {}) {
  return Open({.input = {.shape = std::move(shape), .source = kFloat32},
               .target = {.dtype = dtype},
               .importance = std::move(importance)},
              limits);
}

std::vector<float> Ones(size_t count) {
  std::vector<float> ones(count, 1);
  return ones;
}

TEST(Importance, IsOnlyForTheTypesThatSearch) {
  for (const char* dtype : {"int8", "q8_0", "nf4", "float16"}) {
    EXPECT_TRUE(Invalid(Weigh(dtype, {2, 256}, Ones(256)), {"importance", dtype, "q4_0", "q6_k"}));
  }
}

TEST(Importance, HasAWeightForEachColumnOrEachColumnOfEachExpert) {
  EXPECT_EQ(Weigh("q4_k", {3, 2, 256}, Ones(256)), absl::OkStatus());
  EXPECT_EQ(Weigh("q4_k", {3, 2, 256}, Ones(768)), absl::OkStatus());
  EXPECT_TRUE(Invalid(Weigh("q4_k", {2, 256}, Ones(1)), {"has 1 value,", "[2, 256]", "needs 256"}));
  EXPECT_TRUE(Invalid(Weigh("q4_k", {2, 256}, Ones(512)), {"has 512 values", "needs 256"}));
  EXPECT_TRUE(Invalid(Weigh("q4_0", {3, 2, 256}, Ones(512)), {"needs 256", "768", "each expert"}));
}

TEST(Importance, IsFiniteAndNotNegative) {
  std::vector<float> weights = Ones(256);
  weights[3] = 0;
  weights[4] = -0.0f;
  EXPECT_EQ(Weigh("iq4_xs", {256}, weights), absl::OkStatus());
  for (const float fault : {-1e-45f, NAN, INFINITY}) {
    weights[200] = fault;
    EXPECT_TRUE(Invalid(Weigh("iq4_xs", {256}, weights), {"importance[200]", "finite"})) << fault;
  }
}

TEST(Limits, BoundTheImportance) {
  const Limits limits{.max_parameters = 512};
  EXPECT_EQ(Weigh("q6_k", {2, 1, 256}, Ones(512), limits), absl::OkStatus());
  EXPECT_TRUE(Exhausted(Weigh("q6_k", {3, 1, 256}, Ones(768), limits), "max_parameters"));
}

TEST(Limits, BoundTheGroupsThatTheDataComesBackTo) {
  const auto columns = [](int64_t n) {
    return Open({.input = {.shape = {2, n}, .source = kFloat32, .streamed = {"target.scale"}},
                 .target = Int8({}, {.axis = 1})},
                {.max_parameters = 1000});
  };
  EXPECT_EQ(columns(1000), absl::OkStatus());
  EXPECT_TRUE(Exhausted(columns(1001), "max_parameters"));
  const Input wide{{2, int64_t{1} << 40}, kFloat32};
  EXPECT_TRUE(Exhausted(Observer::Create(Best(), {wide, {.axis = 1}}).status(), "max_parameters"));
}

TEST(Limits, BoundTheArraysInAHeader) {
  const Encoding rows = Int8({.scale = std::vector<float>(11, 1)}, {.axis = 0});
  EXPECT_TRUE(
      Exhausted(Open({.input = {{11, 2}, kFloat32}, .target = rows}, {.max_parameters = 10}),
                "max_parameters"));
}

TEST(Limits, BoundTheInputHeldBackToComputeScales) {
  const std::vector<std::byte> input(4000);
  const auto in_pieces = [&](Granularity granularity, size_t first) {
    absl::StatusOr<Converter> converter = Converter::Create(
        Best(), {.input = {{10, 100}, kFloat32}, .target = Int8({}, std::move(granularity))},
        {.max_group_span = 400});
    absl::Status status = converter.status();
    if (status.ok()) status = Push(*converter, Bytes(input).first(first));
    if (status.ok()) status = Push(*converter, Bytes(input).subspan(first));
    return status.ok() ? converter->Finish().status() : status;
  };
  EXPECT_EQ(in_pieces({.axis = 0}, 1001), absl::OkStatus());
  EXPECT_TRUE(Exhausted(in_pieces({.axis = 1}, 1001), "max_group_span"));
  EXPECT_TRUE(Exhausted(in_pieces({}, 1001), "max_group_span"));
}

}  // namespace
}  // namespace quantwire::kernels
