// The operations, from memory and from sources, within a server's limits.

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "tests/cpp/support.h"

namespace quantwire::test {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

std::vector<float> Gaussian(int64_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

// Limits so low that small tensors need many requests, streamed parameters and two passes.
Client Cramped(Lane lane) {
  static const Server server({"--max-parameters=64", "--max-group-span=1024",
                              "--max-message-size=4096", "--max-region-size=65536"});
  return server.Connect(lane);
}

using Convert = LaneTest;
ON_BOTH_LANES(Convert);

TEST_P(Convert, QuantizesWithAReportAndDequantizes) {
  const std::vector<float> x = {0.25F, -1.0F, 100.0F, -100.0F, NAN, 0.75F};
  const Tensor q =
      Value(client_.Quantize(View(x, {2, 3}), {.dtype = "int8", .scale = {0.5F}, .zero_point = {1}},
                             {.measure_error = true}));
  EXPECT_TRUE(SameBytes(q.data, BytesOf<int8_t>({1, -1, 127, -128, -128, 3})));
  EXPECT_EQ(q.shape, Shape({2, 3}));
  EXPECT_EQ(q.encoding.profile, "onnx");
  EXPECT_EQ(q.report.count, 6);
  EXPECT_EQ(q.report.clipped_low, 1);
  EXPECT_EQ(q.report.clipped_high, 1);
  EXPECT_EQ(q.report.nan_count, 1);
  EXPECT_EQ(q.report.error.value().max_error, 37);
  EXPECT_TRUE(
      SameBytes(Value(client_.Dequantize(q)).data, BytesOf<float>({0, -1, 63, -64.5, -64.5, 1})));
}

TEST_P(Convert, TakesScalarsAndEmptyTensors) {
  const std::vector<float> one = {3};
  EXPECT_EQ(Value(client_.Quantize(View(one, {}), kUnitInt8)).values<int8_t>()[0], 3);
  const Tensor q = Value(client_.Quantize(View(Ramp(0), {0, 5}), {.dtype = "int8", .axis = 1}));
  EXPECT_EQ(q.shape, Shape({0, 5}));
  EXPECT_EQ(q.encoding.scale, std::vector<float>(5, 1));
  EXPECT_TRUE(Value(client_.Dequantize(q)).data.empty());
}

TEST_P(Convert, CarriesTensorsOfManyChunksBothWays) {
  constexpr int64_t kCount = 5'000'003;
  const std::vector<float> x = Ramp(kCount);
  const Tensor q = Value(client_.Quantize(View(x, {kCount}), kUnitInt8));
  EXPECT_TRUE(IsRamp(q.data, kCount));
  EXPECT_TRUE(SameBytes(Value(client_.Dequantize(q)).data, BytesOf(x)));
}

TEST_P(Convert, WritesIntoTheCallersBufferAndNoFurther) {
  std::vector<std::byte> out(1001, std::byte{7});
  const std::vector<float> x = Ramp(1000);
  const Tensor q = Value(client_.Quantize(View(x, {1000}), kUnitInt8, {.out = out}));
  EXPECT_EQ(q.data.data(), out.data());
  EXPECT_TRUE(IsRamp(q.data, 1000));
  EXPECT_EQ(out.back(), std::byte{7});
}

TEST_P(Convert, RefusesABufferThatIsShortOrOverlapsTheInput) {
  std::vector<float> x = Ramp(1000);
  std::vector<std::byte> out(999);
  EXPECT_TRUE(Fails(client_.Quantize(View(x, {1000}), kUnitInt8, {.out = out}), kInvalid,
                    "out has 999 bytes, but the result takes 1000"));
  EXPECT_TRUE(Fails(
      client_.Quantize(View(x, {1000}), kUnitInt8, {.out = std::as_writable_bytes(std::span(x))}),
      kInvalid, "overlaps"));
}

TEST_P(Convert, PassesOnWhatTheServerFindsWrong) {
  const std::vector<float> x = Ramp(600'000);
  const auto quantize = [&](const Shape& shape, const Encoding& target) {
    return client_.Quantize(View(x, shape), target);
  };
  EXPECT_TRUE(Fails(quantize({600'000}, {.dtype = "int8", .scale = {0}}), kInvalid, "scale"));
  EXPECT_TRUE(Fails(quantize({600'000}, {.dtype = "int7"}), kInvalid, "int7"));
  EXPECT_TRUE(Fails(quantize({600'001}, kUnitInt8), kInvalid, ""));
  EXPECT_TRUE(Fails(quantize({599'999}, kUnitInt8), kInvalid, ""));
  EXPECT_TRUE(Fails(quantize({1 << 19}, kUnitInt8), kInvalid, ""));
  EXPECT_TRUE(Fails(quantize({1 << 25, 1 << 25}, kUnitInt8), kInvalid, ""));
  EXPECT_TRUE(Fails(quantize({1L << 40, 1L << 40}, kUnitInt8), kInvalid, "shape"));
  EXPECT_TRUE(Fails(quantize({-1}, kUnitInt8), kInvalid, "shape"));
  EXPECT_TRUE(
      Fails(client_.Dequantize(Value(quantize({600'000}, kUnitInt8)), "int8"), kInvalid, ""));
}

TEST_P(Convert, StreamsFromASourceToASinkInBoundedPieces) {
  constexpr int64_t kCount = 20'000'000;
  size_t largest = 0;
  int64_t read = 0;
  int64_t written = 0;
  int64_t most_in_flight = 0;
  const auto zeros = [&](int64_t offset, MutableBytes into) {
    EXPECT_EQ(offset, read);
    read += std::ssize(into);
    largest = std::max(largest, into.size());
    most_in_flight = std::max(most_in_flight, read - 4 * written);
    std::memset(into.data(), 0, into.size());
    return absl::OkStatus();
  };
  const auto header = [&](const ResultHeader& result) {
    EXPECT_EQ(result.byte_count, kCount);
    EXPECT_EQ(written, 0);
    return absl::OkStatus();
  };
  const auto count = [&](Bytes bytes) {
    written += std::ssize(bytes);
    return absl::OkStatus();
  };
  const TensorSource input{{kCount}, {.dtype = "float32"}, {.size = 4 * kCount, .read = zeros}};
  const Tensor result = Value(client_.Convert(input, {kUnitInt8}, {header, count}));
  EXPECT_EQ(written, kCount);
  EXPECT_TRUE(result.data.empty());
  EXPECT_LE(largest, 4U << 20);
  EXPECT_LT(most_in_flight, 3 * kCount);
}

TEST_P(Convert, GivesBackTheErrorOfASourceOrASinkWithoutRetrying) {
  const std::vector<float> x = Ramp(2'000'000);
  int calls = 0;
  const auto fail = [&](auto...) { return ++calls, absl::UnavailableError("the disk is gone"); };
  TensorSource input{{2'000'000}, {.dtype = "float32"}, SourceOf(BytesOf(x))};
  EXPECT_EQ(client_.Convert(input, {kUnitInt8}, {.data = fail}).status(),
            absl::UnavailableError("the disk is gone"));
  input.data.read = fail;
  EXPECT_EQ(client_.Convert(input, {kUnitInt8}, {}).status(),
            absl::UnavailableError("the disk is gone"));
  EXPECT_EQ(calls, 2);
  EXPECT_TRUE(IsRamp(Value(client_.Quantize(View(x, {2'000'000}), kUnitInt8)).data, 2'000'000));
}

TEST_P(Convert, TakesParametersFromSourcesAndGivesThemToSinks) {
  const std::vector<float> x = Gaussian(3000 * 8);
  const Tensor input = View(x, {3000, 8});
  const Encoding rows{.dtype = "uint8", .axis = 0};
  const Tensor expected = Value(client_.Quantize(input, rows));

  const Client cramped = Cramped(GetParam());
  std::vector<std::byte> codes, scales, zero_points;
  const TensorSink sink{.data = SinkTo(codes),
                        .parameters = {.scale = SinkTo(scales), .zero_point = SinkTo(zero_points)}};
  EXPECT_TRUE(Value(cramped.Convert(input, {rows}, sink)).encoding.scale.empty());
  EXPECT_TRUE(SameBytes(codes, expected.data));
  EXPECT_TRUE(SameBytes(scales, BytesOf(expected.encoding.scale)));

  const ParameterStreams<Source> given{.scale = SourceOf(scales),
                                       .zero_point = SourceOf(zero_points)};
  EXPECT_TRUE(SameBytes(Value(cramped.Convert(input, {rows, given}, {})).data, expected.data));
  const TensorSource back{{3000, 8}, rows, SourceOf(codes), given};
  EXPECT_TRUE(SameBytes(Value(cramped.Convert(back, {{.dtype = "float32"}}, {})).data,
                        Value(client_.Dequantize(expected)).data));
}

TEST_P(Convert, GivesTheSameResultWhateverTheServersLimits) {
  const Client cramped = Cramped(GetParam());
  std::mt19937 random(7);
  const auto pick = [&](int low, int high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random);
  };
  for (int round = 0; round < 24; ++round) {
    const Shape shape = {pick(1, 400), pick(1, 6), pick(1, 9)};
    const std::vector<float> x = Gaussian(shape[0] * shape[1] * shape[2], round);
    Encoding target{.dtype = std::array{"int8", "uint8", "uint16", "int4"}[round % 4]};
    if (round % 3 != 0) target.axis = pick(0, 2);
    if (round % 3 == 2) target.block_size = pick(1, 50);
    if (round % 6 == 3) target.block_shape = {pick(1, 3), pick(0, 3), pick(0, 4)};
    ConvertOptions slice;
    for (const int64_t length : shape) slice.begin.push_back(pick(0, length - 1));
    SCOPED_TRACE(testing::PrintToString(shape) + EncodingFile{target}.ToJson());

    const Tensor q = Value(client_.Quantize(View(x, shape), target));
    const Tensor computed = Value(cramped.Quantize(View(x, shape), target));
    EXPECT_TRUE(SameBytes(computed.data, q.data));
    EXPECT_TRUE(computed.encoding == q.encoding) << EncodingFile{computed.encoding}.ToJson();
    const Tensor part = Value(client_.Requantize(q, target, slice));
    EXPECT_TRUE(SameBytes(Value(cramped.Requantize(q, target, slice)).data, part.data));
    EXPECT_TRUE(SameBytes(Value(cramped.Requantize(q, part.encoding, slice)).data, part.data));
  }
}

TEST_P(Convert, KeepsTheSourcesProfileWhenItNeedsTwoPasses) {
  const std::vector<float> x = Gaussian(20'000);
  const Tensor q =
      Value(client_.Quantize(View(x, {20'000}), {.dtype = "int8", .profile = "pytorch"}));
  const Encoding wider{.dtype = "uint8"};
  EXPECT_TRUE(Value(Cramped(GetParam()).Requantize(q, wider)).encoding ==
              Value(client_.Requantize(q, wider)).encoding);
}

TEST_P(Convert, SaysWhyASourceThatIsReadOnceCannotHaveWideGroups) {
  const std::vector<float> x = Ramp(20'000);
  TensorSource input{{20'000}, {.dtype = "float32"}, SourceOf(BytesOf(x))};
  input.data.once = true;
  EXPECT_TRUE(Fails(Cramped(GetParam()).Convert(input, {{.dtype = "int8"}}, {}),
                    absl::StatusCode::kResourceExhausted, "the scales must be given"));
}

TEST_P(Convert, CalibratesOnMergedStatisticsAsOnTheWholeTensor) {
  std::vector<float> x = Gaussian(600);
  x[0] = NAN;
  x[599] = INFINITY;
  const Tensor whole = View(x, {100, 6});
  Statistics merged = Value(client_.Observe(whole, {.axis = 1, .size = {30, 6}}));
  ASSERT_TRUE(merged.Merge(Value(client_.Observe(whole, {.axis = 1, .begin = {30, 0}}))).ok());
  EXPECT_TRUE(merged == Value(client_.Observe(whole, {.axis = 1})));
  EXPECT_EQ(merged.count, 600);
  EXPECT_EQ(merged.nan_count, 1);
  EXPECT_EQ(merged.infinite_count, 1);
  EXPECT_TRUE(Value(client_.Calibrate(merged, {.dtype = "uint8"})) ==
              Value(client_.Quantize(whole, {.dtype = "uint8", .axis = 1})).encoding);
  EXPECT_TRUE(Fails(merged.Merge(Value(client_.Observe(whole))), kInvalid, "shape [6]"));
}

TEST_P(Convert, CalibratesInPartsOfWhichSomeHaveNoFiniteValue) {
  std::vector<float> x(513, NAN);
  const auto calibrate = [&](const Client& client) {
    return client.Calibrate(Value(client.Observe(View(x, {513}), {.axis = 0})), {.dtype = "int8"});
  };
  EXPECT_TRUE(Fails(calibrate(Cramped(GetParam())), kInvalid, "finite"));
  x.back() = 254;
  const Encoding encoding = Value(calibrate(Cramped(GetParam())));
  EXPECT_TRUE(encoding == Value(calibrate(client_)));
  EXPECT_EQ(encoding.scale.back(), 2);
}

TEST_P(Convert, CalibratesOnAHistogramInPartsAsInOne) {
  std::vector<float> x = Gaussian(20 * 300);
  std::fill_n(x.begin(), 20 * 150, NAN);
  const Tensor rows = View(x, {300, 20});
  const Statistics seen = Value(Cramped(GetParam()).Observe(rows, {.axis = 0}));
  EXPECT_TRUE(seen == Value(client_.Observe(rows, {.axis = 0})));
  EXPECT_EQ(std::reduce(seen.bin_counts.begin(), seen.bin_counts.end()), 20 * 150);
  for (const char* dtype : {"int4", "uint8"}) {
    const Encoding widest = Value(client_.Calibrate(seen, {.dtype = dtype}));
    for (const CalibrateOptions& options :
         {CalibrateOptions{.method = "mse"}, {.method = "percentile", .percentile = 80}}) {
      const Encoding encoding = Value(client_.Calibrate(seen, {.dtype = dtype}, options));
      EXPECT_TRUE(encoding ==
                  Value(Cramped(GetParam()).Calibrate(seen, {.dtype = dtype}, options)));
      EXPECT_TRUE(!options.percentile || encoding.scale.back() < widest.scale.back());
    }
  }
}

TEST_P(Convert, LosesTheHistogramInAMergeWithRangesAlone) {
  const std::vector<float> x = Gaussian(100);
  Statistics seen = Value(client_.Observe(View(x, {100})));
  const Statistics ranges = Value(client_.Observe(View(x, {100}), {.range_only = true}));
  EXPECT_TRUE(ranges.bins.empty());
  ASSERT_TRUE(seen.Merge(ranges).ok());
  EXPECT_TRUE(seen.range_only && seen.bins.empty() && seen.count == 200);
  EXPECT_TRUE(
      Fails(client_.Calibrate(seen, {.dtype = "int8"}, {.method = "mse"}), kInvalid, "range_only"));
}

TEST_P(Convert, CarriesFloatRangesLikeAnyOtherParameters) {
  const Client cramped = Cramped(GetParam());
  const std::vector<float> x = Gaussian(3000 * 8);
  for (const Encoding& target :
       {Encoding{.dtype = "uint8", .profile = "faiss", .axis = 0},
        {.dtype = "int8", .profile = "sentence-transformers", .axis = 1}}) {
    const Tensor q = Value(client_.Quantize(View(x, {3000, 8}), target));
    EXPECT_EQ(std::ranges::max(q.encoding.max), std::ranges::max(x));
    EXPECT_TRUE(Value(cramped.Quantize(View(x, {3000, 8}), target)).encoding == q.encoding);
    EXPECT_TRUE(SameBytes(Value(cramped.Quantize(View(x, {3000, 8}), q.encoding)).data, q.data));
    EXPECT_TRUE(SameBytes(Value(cramped.Dequantize(q)).data, Value(client_.Dequantize(q)).data));
  }
}

TEST_P(Convert, PadsEachRowOfBits) {
  for (const int64_t width : {1, 13, 384}) {
    const int64_t rows = 1'500'000 / width;
    const std::vector<float> x = Ramp(rows * width);
    const Tensor bits = Value(client_.Quantize(View(x, {rows, width}), {.dtype = "bit"}));
    EXPECT_EQ(std::ssize(bits.data), rows * ((width + 7) / 8));
    const Tensor signs = Value(client_.Dequantize(bits));
    EXPECT_TRUE(SameBytes(Value(client_.Quantize(signs, {.dtype = "bit"})).data, bits.data));
    const Tensor ones = Value(client_.Quantize(signs, {.dtype = "uint8", .scale = {1}}));
    EXPECT_TRUE(SameBytes(ones.data, BytesOf(Value(bits.Unpack()))));
  }
}

TEST_P(Convert, RoundsScalesToTheSourcesTypeInTwoPassesAsInOne) {
  const std::vector<float> x = Gaussian(20'000);
  const Tensor weights = Value(client_.Cast(View(x, {20'000}), {.dtype = "bfloat16"}));
  const Encoding target{.dtype = "int8", .profile = "compressed-tensors"};
  const Tensor two = Value(Cramped(GetParam()).Quantize(weights, target));
  const Tensor one = Value(client_.Quantize(weights, target));
  EXPECT_TRUE(two.encoding == one.encoding);
  EXPECT_TRUE(SameBytes(two.data, one.data));
}

TEST(Client, ListsTheServersCapabilities) {
  const Capabilities found = Value(Cramped(Lane::kAuto).GetCapabilities());
  EXPECT_EQ(found.limits.max_parameters, 64);
  EXPECT_EQ(found.profiles.at(0).name, "onnx");
  EXPECT_GT(found.threads, 0);
  EXPECT_EQ(std::ranges::count(found.types, "int8", &Capabilities::Type::name), 1);
}

}  // namespace
}  // namespace quantwire::test
