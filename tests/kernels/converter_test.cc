// What a Converter promises beside its bytes, and results small enough to work out by hand.

#include "quantwire/kernels/converter.h"

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "kernels/reference/formats.h"
#include "quantwire/kernels/catalog.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/feed.h"

namespace quantwire::kernels {
namespace {

using Shape = std::vector<int64_t>;

const Encoding kFloat32{.dtype = "float32"};
const Encoding kInt8{.dtype = "int8", .parameters = {.scale = {1}}};

template <class T>
reference::Outcome Convert(const std::vector<T>& x, const Encoding& source, const Encoding& target,
                           bool measure_error = false) {
  const Conversion conversion{
      .input = {{std::ssize(x)}, source}, .target = target, .measure_error = measure_error};
  return Feed(Engines().back(), conversion, AsBytes(x)).value();
}

template <class T>
std::vector<T> As(const std::vector<std::byte>& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

int CodeOf(float x, float scale, const char* profile) {
  const Encoding target{.dtype = "int8", .profile = profile, .parameters = {.scale = {scale}}};
  return As<int8_t>(Convert<float>({x}, kFloat32, target).bytes)[0];
}

Result ResultOf(const Conversion& conversion) {
  return Converter::Create(Engines().back(), conversion).value().result();
}

TEST(Converter, CastsASliceOfFloat8ValuesThatHaveNoScale) {
  const std::vector<uint8_t> x = {0x38, 0x40, 0x48, 0xB8, 0xC0, 0xC8};
  const Conversion conversion{.input = {{2, 3}, {.dtype = "float8_e4m3fn"}, {0, 1}},
                              .target = kFloat32};
  for (const Engine& engine : Engines()) {
    EXPECT_EQ(As<float>(Feed(engine, conversion, AsBytes(x)).value().bytes),
              (std::vector<float>{2, 4, -2, -4}));
  }
}

TEST(Profiles, DifferWhereTheirRuntimesDo) {
  EXPECT_EQ(CodeOf(1.55f, 0.1f, "onnx"), 15);
  EXPECT_EQ(CodeOf(1.55f, 0.1f, "pytorch"), 16);
  EXPECT_EQ(CodeOf(2.5f, 1, "onnx"), 2);
  for (const char* away : {"ncnn", "ra8", "litert"}) EXPECT_EQ(CodeOf(2.5f, 1, away), 3) << away;
  for (const std::string profile : {"onnx", "ncnn", "odp", "ra8", "pytorch", "litert"}) {
    EXPECT_EQ(CodeOf(0.49999997f, 1, profile.c_str()), profile == "ra8" ? 1 : 0) << profile;
  }
  const Encoding neon{
      .dtype = "int8", .profile = "one-neon", .parameters = {.scale = {0.1f}, .zero_point = {3}}};
  const auto values = As<float>(Convert(std::vector<int8_t>(9, 3), neon, kFloat32).bytes);
  EXPECT_EQ(values[7], -0x1p-27f);
  EXPECT_EQ(values[8], 0);
}

TEST(Float4, KeepsTheSignOfTheSmallestQuotient) {
  const Conversion conversion{{{64}, kFloat32},
                              {.dtype = "float4_e2m1fn", .parameters = {.scale = {1.99245763f}}}};
  for (const Engine& engine : Engines()) {
    EXPECT_EQ(
        As<uint8_t>(Feed(engine, conversion, AsBytes(std::vector(64, -1e-45f))).value().bytes),
        std::vector<uint8_t>(32, 0x88))
        << engine.isa();
  }
}

TEST(Embeddings, CountWhatLeavesTheRangeAndGiveAConstantDimensionBack) {
  const std::vector<float> x = {1, 2, 5.5f, NAN};
  for (const auto& [profile, codes] : {std::pair("faiss", std::vector<uint8_t>{0, 0, 0, 0}),
                                       {"sentence-transformers", {0, 0, 3, 0}}}) {
    const Encoding constant{
        .dtype = "uint8", .profile = profile, .parameters = {.min = {2}, .max = {2}}};
    const reference::Outcome there = Convert(x, kFloat32, constant);
    EXPECT_EQ(As<uint8_t>(there.bytes), codes) << profile;
    EXPECT_EQ(there.report.clipped_low, 1);
    EXPECT_EQ(there.report.clipped_high, 1);
    EXPECT_EQ(there.report.nan_count, 1);
    EXPECT_EQ(As<float>(Convert(codes, constant, kFloat32).bytes), std::vector(4, 2.0f));
  }
}

TEST(Embeddings, PadEachRowOfBitsToWholeBytes) {
  const std::vector<float> x = {1, 0, NAN, -1, 1e-45f, INFINITY};
  const auto bits = [&](const char* profile) {
    const Conversion conversion{{{2, 3}, kFloat32}, {.dtype = "bit", .profile = profile}};
    return As<uint8_t>(Feed(Engines().back(), conversion, AsBytes(x)).value().bytes);
  };
  EXPECT_EQ(bits(""), (std::vector<uint8_t>{0b1000'0000, 0b0110'0000}));
  EXPECT_EQ(bits("faiss"), (std::vector<uint8_t>{0b001, 0b110}));
}

TEST(Report, CountsWhatRoundedToOutsideTheRange) {
  const Report report =
      Convert<float>({127.49f, 127.5f, -128.5f, -128.51f, INFINITY, NAN}, kFloat32, kInt8).report;
  EXPECT_EQ(report.count, 6);
  EXPECT_EQ(report.clipped_high, 2);
  EXPECT_EQ(report.clipped_low, 1);
  EXPECT_EQ(report.nan_count, 1);
  EXPECT_FALSE(report.error);
}

TEST(Report, CountsFiniteValuesThatBecameInfiniteAndWarns) {
  const auto overflows = [](const auto& x, const Encoding& source, const Encoding& target) {
    const Report report = Convert(x, source, target).report;
    EXPECT_EQ(report.warnings.size(), report.overflow_count > 0 ? 1 : 0) << target.dtype;
    return report.overflow_count;
  };
  std::vector<float> x = {65519.996f, 65520, -70000, INFINITY, NAN, FLT_MAX};
  x.resize(1024, 1);
  EXPECT_EQ(overflows(x, kFloat32, {.dtype = "float16"}), 3);
  EXPECT_EQ(overflows(x, kFloat32, {.dtype = "bfloat16"}), 1);
  EXPECT_EQ(overflows(x, kFloat32, kFloat32), 0);
  EXPECT_EQ(overflows(x, kFloat32, kInt8), 0);
  EXPECT_EQ(overflows(x, kFloat32, {.dtype = "q8_0"}), 30);
  Encoding e5m2{.dtype = "float8_e5m2", .parameters = {.scale = {1}}};
  EXPECT_EQ(overflows(x, kFloat32, e5m2), 0);
  e5m2.saturate = false;
  EXPECT_EQ(overflows(x, kFloat32, e5m2), 4);

  std::vector<double> doubles = {1e300, -1e39, INFINITY};
  doubles.resize(1024);
  EXPECT_EQ(overflows(doubles, {.dtype = "float64"}, kFloat32), 2);
  EXPECT_EQ(overflows(std::vector<int8_t>(1024, 100),
                      {.dtype = "int8", .parameters = {.scale = {1e37f}}}, kFloat32),
            1024);
}

TEST(Report, WarnsWhereComputedGroupsHoldOneValueEach) {
  const std::vector<float> x = {1, 2, 3, 4};
  const auto warnings = [&](const Shape& shape, const Parameters& given) {
    const Encoding target{"int8", "sentence-transformers", {.axis = 1}, given};
    return Feed(Engines().back(), {{shape, kFloat32}, target}, AsBytes(x)).value().report.warnings;
  };
  EXPECT_NE(warnings({1, 4}, {}).at(0).find("calibrate"), std::string::npos);
  EXPECT_TRUE(warnings({2, 2}, {}).empty());
  EXPECT_TRUE(warnings({1, 4}, {.min = {0, 0, 0, 0}, .max = {9, 9, 9, 9}}).empty());
}

TEST(Names, AreTakenAsPeopleTypeThemAndGivenBackCanonical) {
  const Input weights{{32}, {.dtype = "BF16"}};
  EXPECT_EQ(ResultOf({weights, {.dtype = "Q4_0"}}).encoding.dtype, "q4_0");
  EXPECT_EQ(ResultOf({weights, {.dtype = "INT8", .profile = "Torch"}}).encoding.profile, "pytorch");
  EXPECT_EQ(ResultOf({weights, {.dtype = "fp8", .scale_dtype = "half"}}).encoding.scale_dtype,
            "float16");
  EXPECT_EQ(
      ResultOf({weights, {.dtype = "int8", .profile = "compressed-tensors"}}).encoding.scale_dtype,
      "bfloat16");
  const std::string refusal(
      Converter::Create(Engines().back(), {weights, {.dtype = "int8", .profile = "TFLite"}})
          .status()
          .message());
  EXPECT_NE(refusal.find("\"xnnpack\" for a default interpreter"), std::string::npos) << refusal;
}

TEST(Nf4, DividesAShortLastBlockByNoLessThanItsFloor) {
  const Encoding target{.dtype = "nf4", .parameters = {.scale = {0}}};
  EXPECT_EQ(As<uint8_t>(Convert<float>({1e-44f, 0}, kFloat32, target).bytes),
            std::vector<uint8_t>{0x77});
}

TEST(Report, MeasuresTheErrorOfFiniteValues) {
  const Report report = Convert<float>({3, 4.25f, NAN, INFINITY}, kFloat32, kInt8, true).report;
  ASSERT_TRUE(report.error);
  EXPECT_EQ(report.error->max_error, 0.25);
  EXPECT_EQ(report.error->mse, 0.03125);
  EXPECT_DOUBLE_EQ(report.error->sqnr, 10 * std::log10((9 + 4.25 * 4.25) / 0.0625));
}

TEST(Converter, DescribesItsResult) {
  const Result result = ResultOf({.input = {{4, 5, 7}, kFloat32, {1, 0, 0}},
                                  .target = {.dtype = "int4", .granularity = {.axis = -1}}});
  EXPECT_EQ(result.shape, (Shape{3, 5, 7}));
  EXPECT_EQ(result.parameter_shape, Shape{7});
  EXPECT_EQ(result.byte_count, 53);
  EXPECT_EQ(result.encoding.profile, "onnx");
  EXPECT_EQ(result.operation, "quantize");

  const Encoding tiles{.dtype = "int8", .granularity = {.block_shape = {2, 0, 3}}};
  EXPECT_EQ(ResultOf({{{5, 4, 7}, kFloat32}, tiles}).parameter_shape, (Shape{3, 1, 3}));
  EXPECT_EQ(ResultOf({{{2}, kInt8}, kFloat32}).operation, "dequantize");
  EXPECT_EQ(ResultOf({{{2}, kFloat32}, {.dtype = "float16"}}).operation, "cast");
  Encoding odp = kInt8;
  odp.profile = "odp";
  EXPECT_EQ(ResultOf({{{2}, odp}, kInt8}).operation, "requantize");
  EXPECT_EQ(ResultOf({{{2}, odp}, kInt8}).encoding.profile, "odp");
}

TEST(Converter, HoldsNothingInProportionToTheShape) {
  constexpr int64_t kRows = int64_t{1} << 40;
  const Encoding per_row{.dtype = "int8", .granularity = {.axis = 0}};
  for (const Encoding& target : {kInt8, per_row, Encoding{.dtype = "nf4"}}) {
    const auto converter = Converter::Create(Engines().back(), {{{kRows, 768}, kFloat32}, target});
    ASSERT_EQ(converter.status(), absl::OkStatus());
    EXPECT_EQ(converter->input_left(), kRows * 768 * 4);
    EXPECT_LT(converter->MemoryBound(1 << 20), 16 << 20);
  }
}

TEST(Converter, FinishesAnEmptyTensorAtOnceHoweverLongItsOtherAxes) {
  const auto converter =
      Converter::Create(Engines().back(), {{{int64_t{1} << 40, 0}, kFloat32}, kInt8});
  ASSERT_EQ(converter.status(), absl::OkStatus());
  EXPECT_EQ(converter->input_left(), 0);
  EXPECT_EQ(converter->output_left(), 0);
  EXPECT_EQ(converter->Finish().value().count, 0);
}

TEST(Catalog, GivesEachTypesSize) {
  for (const TypeInfo& type : ListTypes()) {
    EXPECT_EQ(ByteCount(reference::FindFormat(type.name), 64 * type.unit_elements),
              64 * type.unit_bytes)
        << type.name;
  }
}

// Checks the kernels against the promise itself, which a reference with the same fault would not.
TEST(ComputedScales, NeverTurnFiniteValuesIntoNanWithoutCountingThemClipped) {
  const std::vector<std::vector<float>> patterns = {
      {0},       {-0.0f},          {5},
      {-5},      {1e-45f},         {1e-39f, -3e-39f},
      {FLT_MIN}, {FLT_MAX, 1, -1}, {FLT_MAX, -FLT_MAX},
      {1e9f},    {7e4f, 7.1e4f}};
  for (const TypeInfo& type : ListTypes()) {
    if (!CanBeTarget(type.name) || type.name == "int32") continue;
    for (const std::vector<float>& pattern : patterns) {
      std::vector<float> x(256);
      for (size_t i = 0; i < x.size(); ++i) x[i] = pattern[i % pattern.size()];
      Encoding encoding{.dtype = type.name};
      const reference::Outcome there = Convert(x, kFloat32, encoding);
      encoding.parameters = there.computed;
      const auto back = Feed(Engines().back(), {{{256}, encoding}, kFloat32}, there.bytes);
      ASSERT_EQ(back.status(), absl::OkStatus()) << type.name << " of " << pattern[0];
      EXPECT_LE(back->report.nan_count, there.report.clipped_low + there.report.clipped_high)
          << type.name << " of " << pattern[0];
    }
  }
}

// Programs exist that were written when kMinOutput was 128.
TEST(Converter, NeedsOnly128BytesOfRoomForUnitsOfUpTo32Elements) {
  const std::vector<float> x(4096, 1);
  const auto expect_to_finish = [](const Conversion& conversion, Bytes input) {
    Converter converter = Converter::Create(Engines().back(), conversion).value();
    std::vector<std::byte> room(128);
    while (converter.output_left() > 0) {
      const Progress step = converter.Step(input, room).value();
      ASSERT_GT(step.consumed + step.produced, 0) << conversion.input.source.dtype;
      input = input.subspan(step.consumed);
    }
  };
  for (const TypeInfo& type : ListTypes()) {
    if (!CanBeTarget(type.name) || type.name == "int32" || type.unit_elements > 32) continue;
    SCOPED_TRACE(type.name);
    Encoding encoding{.dtype = type.name};
    expect_to_finish({{{4096}, kFloat32}, encoding}, AsBytes(x));
    const reference::Outcome there = Convert(x, kFloat32, encoding);
    encoding.parameters = there.computed;
    expect_to_finish({{{4096}, encoding}, kFloat32}, there.bytes);
  }
}

}  // namespace
}  // namespace quantwire::kernels
