// Encoding and statistics files, tensors as bytes, and packed codes.

#include <bit>
#include <cmath>
#include <random>

#include "tests/cpp/support.h"

namespace quantwire::test {
namespace {

const Encoding kEveryField{.dtype = "int4",
                           .profile = "onnx",
                           .axis = 0,
                           .block_size = 16,
                           .block_shape = {2, 0},
                           .scale = {0.1F, -3e-42F},
                           .multiplier = {7.038531e-26F},
                           .zero_point = {-8, 7},
                           .offset = {3.4028235e38F},
                           .min = {-1, 0},
                           .max = {0, 0.3F},
                           .clamp = Clamp{0, 0},
                           .symmetric = false,
                           .saturate = true,
                           .scale_dtype = "float16"};

absl::StatusOr<EncodingFile> Parse(const std::string& fields) {
  return EncodingFile::FromJson(R"({"format": "quantwire-encoding", "version": 1, )" + fields +
                                "}");
}

template <class File>
testing::AssertionResult Refused(const absl::StatusOr<File>& file, const char* words) {
  return Fails(file, absl::StatusCode::kInvalidArgument, words);
}

TEST(EncodingFile, KeepsEveryFieldAndAScalarsShape) {
  const EncodingFile back =
      Value(EncodingFile::FromJson(EncodingFile{kEveryField, Shape()}.ToJson()));
  EXPECT_TRUE(back.encoding == kEveryField);
  EXPECT_TRUE(back.shape == Shape());
}

TEST(EncodingFile, IsShortToRead) {
  EXPECT_EQ((EncodingFile{{.dtype = "int8", .scale = {0.1F}}}.ToJson()),
            "{\n  \"format\": \"quantwire-encoding\",\n  \"version\": 1,\n"
            "  \"dtype\": \"int8\",\n  \"scale\": [0.1]\n}\n");
}

TEST(EncodingFile, KeepsAnyFiniteFloatExactly) {
  std::mt19937 random(1);
  Encoding encoding{.dtype = "int8"};
  while (encoding.scale.size() < 50'000) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(random()));
    if (std::isfinite(value)) encoding.scale.push_back(value);
  }
  EXPECT_TRUE(Value(EncodingFile::FromJson(EncodingFile{encoding}.ToJson())).encoding == encoding);
}

TEST(EncodingFile, LoadsAsEditorsSaveItAndPeopleTypeIt) {
  const std::string text =
      "\xEF\xBB\xBF{\r\n\"scale\": 2, \"axis\": null, \"zero_point\": [3.0],\r\n\"dtype\": "
      "\"int8\", \"version\": 1, \"format\": \"quantwire-encoding\"}\r\n";
  const Encoding expected{.dtype = "int8", .scale = {2}, .zero_point = {3}};
  EXPECT_TRUE(Value(EncodingFile::FromJson(text)).encoding == expected);
}

TEST(EncodingFile, NamesWhatIsWrong) {
  EXPECT_TRUE(Refused(EncodingFile::FromJson("{\"format\": "), "not JSON"));
  EXPECT_TRUE(Refused(EncodingFile::FromJson("[1]"), "not an encoding file"));
  EXPECT_TRUE(Refused(EncodingFile::FromJson(R"({"format": "quantwire-encoding", "version": 2})"),
                      "later quantwire"));
  EXPECT_TRUE(Refused(Parse(R"("scale": [1])"), "\"dtype\" is missing"));
  EXPECT_TRUE(Refused(Parse(R"("dtype": "int8", "zeropoint": 1)"), "unknown key \"zeropoint\""));
  EXPECT_TRUE(Refused(Parse(R"("zero_point": [1.5])"), "1.5 where it needs a 32-bit integer"));
  EXPECT_TRUE(Refused(Parse(R"("zero_point": [2147483648])"), "32-bit integer"));
  EXPECT_TRUE(Refused(Parse(R"("scale": [1e39])"), "range of float32"));
  EXPECT_TRUE(Refused(Parse(R"("clamp": [1])"), "[low, high]"));
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  EXPECT_TRUE(Refused(Parse("\"scale\": " + deep), "\"scale\" has an array"));
}

const Statistics kObserved{.axis = 1,
                           .parameter_shape = {2},
                           .count = 6,
                           .nan_count = 2,
                           .infinite_count = 1,
                           .min = {-2, INFINITY},
                           .max = {1, -INFINITY},
                           .bins = {16256, 49152},
                           .bin_counts = {2, 1}};

TEST(StatisticsFile, KeepsEmptyGroupsAndWhetherThereIsAHistogram) {
  EXPECT_NE(kObserved.ToJson().find("\"min\": [-2.0,null]"), std::string::npos);
  const Statistics nothing{.min = {INFINITY}, .max = {-INFINITY}};
  const Statistics ranges{.count = (1L << 60) + 1, .min = {0.1F}, .max = {3}, .range_only = true};
  for (const Statistics& statistics : {kObserved, nothing, ranges}) {
    EXPECT_TRUE(Value(Statistics::FromJson(statistics.ToJson())) == statistics);
  }
}

TEST(StatisticsFile, NamesWhatIsWrong) {
  const auto with = [](const std::string& old_text, const std::string& new_text) {
    std::string text = kObserved.ToJson();
    return Statistics::FromJson(text.replace(text.find(old_text), old_text.size(), new_text));
  };
  EXPECT_TRUE(Refused(with("statistics", "encoding"), "not a statistics file"));
  EXPECT_TRUE(Refused(with("\"version\": 1", "\"version\": 2"), "later quantwire"));
  EXPECT_TRUE(Refused(with("\"count\": 6", "\"count\": null"), "\"count\" is missing"));
  EXPECT_TRUE(Refused(with("\"count\": 6", "\"count\": -6"), "count is -6"));
  EXPECT_TRUE(Refused(with("[2]", "[3]"), "parameter_shape is [3]"));
  EXPECT_TRUE(Refused(with("[2,1]", "[2]"), "bin_counts has 1"));
  EXPECT_TRUE(Refused(with("[2,1]", "[2,0]"), "bin_counts[1] is 0"));
  EXPECT_TRUE(Refused(with("[2,1]", "[2,5]"), "at most 6"));
  EXPECT_TRUE(Refused(with("49152", "16256"), "must ascend"));
  EXPECT_TRUE(Refused(with("49152", "131072"), "below 131072"));
}

TEST(TensorBytes, KeepEveryField) {
  const std::vector<uint8_t> codes = {1, 2, 3};
  const Tensor tensor = View(codes, {2, 3}, kEveryField);
  const Tensor back = Value(Tensor::FromBytes(Value(tensor.ToBytes())));
  EXPECT_EQ(back.shape, tensor.shape);
  EXPECT_TRUE(back.encoding == kEveryField);
  EXPECT_TRUE(SameBytes(back.data, tensor.data));
}

TEST(TensorBytes, StoreNarrowScalesAsTheirOwnType) {
  const auto check = [](const char* type, const std::vector<float>& scale, const std::string& end) {
    const Tensor tensor{.encoding = {.dtype = "int4", .scale = scale, .scale_dtype = type}};
    const std::string bytes = Value(tensor.ToBytes());
    EXPECT_TRUE(bytes.ends_with(end)) << type;
    EXPECT_EQ(Value(Tensor::FromBytes(bytes)).encoding.scale, scale);
  };
  check("float16", {65504, -0x3ffp-24F, 0x101p-24F}, "\x22\x06\xff\x7b\xff\x83\x01\x01");
  check("bfloat16", {1, -3}, "\x22\x04\x80\x3f\x40\xc0");
  check("float8_e8m0fnu", {1, 0x1p-127F, 0x1p127F}, std::string("\x22\x03\x7f\x00\xfe", 5));
}

TEST(TensorBytes, ThatAreDamagedAreRefused) {
  const std::string bytes = Value(View(Ramp(9), {9}).ToBytes());
  for (const std::string& bad :
       {bytes.substr(0, bytes.size() - 1), std::string(), bytes + "\x22\x01x"}) {
    EXPECT_TRUE(Fails(Tensor::FromBytes(bad), absl::StatusCode::kInvalidArgument, ""));
  }
}

TEST(TensorBytes, DequantizeAsTheTensorThatTheyCameFrom) {
  const Client client = Server::Shared().Connect(Lane::kAuto);
  const std::vector<float> x = Ramp(3 * 128);
  const std::vector<Encoding> targets = {
      {.dtype = "uint4", .axis = 1, .block_size = 48, .scale_dtype = "float16"},
      {.dtype = "int2", .block_shape = {2, 5}, .scale_dtype = "bfloat16"},
      {.dtype = "float8_e5m2", .saturate = false},
      {.dtype = "uint8", .scale = {0.1F}, .offset = {-3}, .clamp = Clamp{1, 200}},
      {.dtype = "mxfp4"},
      {.dtype = "nf4"},
      {.dtype = "q5_1"}};
  for (const Encoding& target : targets) {
    SCOPED_TRACE(target.dtype);
    const Tensor q = Value(client.Quantize(View(x, {3, 128}), target));
    const Tensor back = Value(Tensor::FromBytes(Value(q.ToBytes())));
    EXPECT_TRUE(back.encoding == q.encoding);
    EXPECT_TRUE(SameBytes(Value(client.Dequantize(back)).data, Value(client.Dequantize(q)).data));
  }
}

TEST(StoredFiles, GiveWhatTheyGaveWhenTheyWereWritten) {
  const Client client = Server::Shared().Connect(Lane::kAuto);
  const auto stored = [](const std::string& name) { return ReadAll(TESTS_PATH "/stored/" + name); };
  const std::vector<float> values = {1, -2, 0.5, 7, 3.5, 0, -14, 6};
  const Tensor x = View(values, {2, 4});

  const Encoding rows = Value(EncodingFile::FromJson(stored("encoding.json"))).encoding;
  EXPECT_TRUE(SameBytes(Value(client.Quantize(x, rows)).data,
                        BytesOf<int8_t>({3, -3, 2, 15, 9, -19, -100, 29})));
  const Encoding ranges = Value(EncodingFile::FromJson(stored("encoding-range.json"))).encoding;
  EXPECT_TRUE(SameBytes(Value(client.Quantize(x, ranges)).data,
                        BytesOf<uint8_t>({0, 0, 255, 255, 255, 255, 0, 0})));

  const Statistics statistics = Value(Statistics::FromJson(stored("statistics.json")));
  Statistics seen = Value(client.Observe(x, {.axis = 1}));
  const std::vector<float> row = {NAN, INFINITY, 0.5, 7};
  ASSERT_TRUE(seen.Merge(Value(client.Observe(View(row, {1, 4}), {.axis = 1}))).ok());
  EXPECT_TRUE(seen == statistics);
  EXPECT_TRUE(Value(client.Calibrate(statistics, {.dtype = "uint8", .profile = "faiss"})) ==
              ranges);

  const Tensor q = Value(Tensor::FromBytes(stored("tensor.binpb")));
  EXPECT_TRUE(
      SameBytes(Value(client.Dequantize(q)).data, BytesOf<float>({1, -2, 0, 7, 3.5, 0, -14, 6})));
}

TEST(Unpack, GivesOneCodeToAnElement) {
  const std::vector<uint8_t> bytes = {0x9e, 0x07};
  const auto unpack = [&](const char* dtype, int64_t count) {
    return View(bytes, {count}, {.dtype = dtype}).Unpack();
  };
  using Codes = std::vector<int8_t>;
  EXPECT_EQ(Value(unpack("int4", 3)), Codes({-2, -7, 7}));
  EXPECT_EQ(Value(unpack("uint4", 4)), Codes({14, 9, 7, 0}));
  EXPECT_EQ(Value(unpack("int2", 5)), Codes({-2, -1, 1, -2, -1}));
  EXPECT_EQ(Value(unpack("uint2", 6)), Codes({2, 3, 1, 2, 3, 1}));
  EXPECT_EQ(Value(unpack("nf4", 4)), Codes({9, 14, 0, 7}));
  EXPECT_EQ(Value(View(bytes, {2, 3}, {.dtype = "bit"}).Unpack()), Codes({1, 0, 0, 0, 0, 0}));
  EXPECT_EQ(Value(View(bytes, {2, 3}, {.dtype = "bit", .profile = "faiss"}).Unpack()),
            Codes({0, 1, 1, 1, 1, 1}));
  EXPECT_TRUE(Fails(unpack("int4", 5), absl::StatusCode::kInvalidArgument, "2 bytes"));
  EXPECT_TRUE(Fails(unpack("q4_0", 4), absl::StatusCode::kInvalidArgument, "int4, uint4"));
}

}  // namespace
}  // namespace quantwire::test
