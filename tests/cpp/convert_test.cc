// Buffers, sources and sinks, on every backend. What all clients share is in tests/conformance.

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <random>
#include <thread>

#include "absl/time/clock.h"
#include "tests/cpp/support.h"

namespace quantwire::test {
namespace {

// Limits so low that small tensors need many requests, streamed parameters and two passes. The
// embedded backend keeps its own.
Client Cramped(Lane lane) {
  static const Server server({"--max-parameters=64", "--max-group-span=1024",
                              "--max-message-size=4096", "--max-region-size=65536"});
  return server.Connect(lane);
}

using Convert = LaneTest;
ON_EVERY_LANE(Convert);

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
  // Too many rows for a header. Small limits would make that many requests slow.
  const int64_t count = GetParam() == Lane::kEmbedded ? 70'000 : 3000;
  const std::vector<float> x = Gaussian(count * 8);
  const Tensor input = View(x, {count, 8});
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
  const TensorSource back{{count, 8}, rows, SourceOf(codes), given};
  EXPECT_TRUE(SameBytes(Value(cramped.Convert(back, {{.dtype = "float32"}}, {})).data,
                        Value(client_.Dequantize(expected)).data));
}

TEST_P(Convert, GivesTheSameResultWhateverTheServersLimits) {
  const Client cramped = Cramped(GetParam());
  const Client roomy = Server::Shared().Connect(Lane::kAuto);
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

    const Tensor q = Value(roomy.Quantize(View(x, shape), target));
    const Tensor computed = Value(cramped.Quantize(View(x, shape), target));
    EXPECT_TRUE(SameBytes(computed.data, q.data));
    EXPECT_TRUE(computed.encoding == q.encoding) << EncodingFile{computed.encoding}.ToJson();
    const Tensor part = Value(roomy.Requantize(q, target, slice));
    EXPECT_TRUE(SameBytes(Value(cramped.Requantize(q, target, slice)).data, part.data));
    EXPECT_TRUE(SameBytes(Value(cramped.Requantize(q, part.encoding, slice)).data, part.data));
  }
}

TEST_P(Convert, ReadsASourceTwiceForWideGroupsUnlessItIsReadOnce) {
  constexpr int64_t kCount = 9'000'000;
  std::vector<float> x = Ramp(kCount);
  x.back() = 127;
  TensorSource input{{kCount}, {.dtype = "float32"}, SourceOf(BytesOf(x))};
  const Tensor q = Value(client_.Convert(input, {{.dtype = "int8"}}, {}));
  EXPECT_EQ(q.encoding.scale, std::vector<float>{1});
  EXPECT_TRUE(IsRamp(q.data.first(kCount - 1), kCount - 1));
  EXPECT_TRUE(
      SameBytes(Value(client_.Quantize(View(x, {kCount}), {.dtype = "int8"})).data, q.data));
  input.data.once = true;
  EXPECT_TRUE(Fails(client_.Convert(input, {{.dtype = "int8"}}, {}),
                    absl::StatusCode::kResourceExhausted, "the scales must be given"));
}

TEST_P(Convert, EndsAtTheTimeoutOrWhenCancelledInTheMiddle) {
  constexpr int64_t kCount = 20'000'000;
  const std::vector<float> x = Ramp(kCount);
  std::stop_source stop;
  int64_t written = 0;
  const Sink sink = [&](Bytes bytes) {
    written += std::ssize(bytes);
    stop.request_stop();
    absl::SleepFor(absl::Milliseconds(200));
    return absl::OkStatus();
  };
  const auto convert = [&](const ConvertOptions& options) {
    written = 0;
    return client_.Convert(View(x, {kCount}), {kUnitInt8}, {.data = sink}, options);
  };
  EXPECT_TRUE(Fails(convert({.stop = stop.get_token()}), absl::StatusCode::kCancelled, ""));
  EXPECT_TRUE(written > 0 && written < kCount) << written;
  EXPECT_TRUE(Fails(convert({.timeout = absl::Milliseconds(100)}),
                    absl::StatusCode::kDeadlineExceeded, ""));
  EXPECT_LT(written, kCount);
  EXPECT_TRUE(Fails(client_.Observe(View(x, {kCount}), {.stop = stop.get_token()}),
                    absl::StatusCode::kCancelled, ""));
}

TEST_P(Convert, LetsASinkThrow) {
  const std::vector<float> x = Ramp(6'000'000);
  const Tensor input = View(x, {6'000'000});
  const Sink sink = [](Bytes) -> absl::Status { throw std::length_error("full"); };
  EXPECT_THROW(client_.Convert(input, {kUnitInt8}, {.data = sink}).IgnoreError(),
               std::length_error);
  EXPECT_TRUE(IsRamp(Value(client_.Quantize(input, kUnitInt8)).data, 6'000'000));
}

TEST_P(Convert, ServesManyThreadsAtOnce) {
  std::vector<std::jthread> threads;
  for (const int64_t count : {100, 5'000, 1'500'000, 3'000'000}) {
    threads.emplace_back([&, count] {
      const std::vector<float> x = Ramp(count);
      for (int i = 0; i < 5; ++i) {
        const auto q = client_.Quantize(View(x, {count}), kUnitInt8);
        EXPECT_TRUE(q.ok() && IsRamp(q->data, count)) << q.status();
      }
    });
  }
}

TEST_P(Convert, IsRefusedInAForkedChild) {
  ASSERT_EQ(client_.Health(), absl::OkStatus());
  const pid_t child = fork();
  if (child == 0) _exit(client_.Empty(0).status().raw_code());
  int ending = 0;
  waitpid(child, &ending, 0);
  EXPECT_EQ(WEXITSTATUS(ending), static_cast<int>(absl::StatusCode::kFailedPrecondition));
}

TEST_P(Convert, CalibratesOnlyForTheAxisThatWasObserved) {
  const std::vector<float> x = Gaussian(16);
  const auto calibrate = [&](const ObserveOptions& groups, int64_t axis) {
    return client_.Calibrate(Value(client_.Observe(View(x, {4, 4}), groups)),
                             {.dtype = "int8", .axis = axis});
  };
  EXPECT_TRUE(Fails(calibrate({.axis = 1}, 0), kInvalid, "target.axis is 0"));
  EXPECT_TRUE(Fails(calibrate({.axis = 0}, -1), kInvalid, "axis 0"));
  EXPECT_TRUE(Fails(calibrate({.axis = 1, .block_size = 2}, -2), kInvalid, "axis 1"));
  EXPECT_EQ(Value(calibrate({.axis = 1}, -1)).scale, Value(calibrate({.axis = 1}, 1)).scale);
  EXPECT_EQ(Value(calibrate({.axis = 1, .block_size = 2}, -1)).block_size, 2);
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

}  // namespace
}  // namespace quantwire::test
