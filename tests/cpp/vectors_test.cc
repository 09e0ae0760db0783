// The results of other runtimes, through the client.

#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/cpp/support.h"

namespace quantwire::test {
namespace {

using Json = nlohmann::json;

Encoding ParseEncoding(Json fields, const Json& vector) {
  fields["format"] = "quantwire-encoding";
  fields["version"] = 1;
  if (vector.contains("profile")) fields["profile"] = vector["profile"];
  return Value(EncodingFile::FromJson(fields.dump())).encoding;
}

std::vector<std::byte> FromHex(const std::string& hex) {
  std::vector<std::byte> bytes(hex.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<std::byte>(std::stoi(hex.substr(2 * i, 2), nullptr, 16));
  }
  return bytes;
}

void Check(const Client& client, Lane lane, const Json& vector) {
  SCOPED_TRACE(vector["name"].get<std::string>());
  const std::vector<std::byte> input = FromHex(vector["input"]);
  const Tensor x{.shape = vector["shape"].get<Shape>(),
                 .encoding = ParseEncoding(vector["from"], vector),
                 .data = input};
  const Encoding to = ParseEncoding(vector["to"], vector);
  const ConvertOptions options{.begin = vector.value("begin", Shape()),
                               .size = vector.value("size", Shape())};
  const std::string op = vector["op"];
  const absl::StatusOr<Tensor> result = op == "quantize"     ? client.Quantize(x, to, options)
                                        : op == "requantize" ? client.Requantize(x, to, options)
                                        : op == "cast"       ? client.Cast(x, to, options)
                                                       : client.Dequantize(x, to.dtype, options);
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_TRUE(SameBytes(result->data, FromHex(vector["expected"])));
  EXPECT_EQ(result->report.lane, lane);
  if (vector.contains("expected_scale")) {
    EXPECT_EQ(result->encoding.scale, vector["expected_scale"].get<std::vector<float>>());
  }
  if (vector.contains("expected_zero_point")) {
    const std::vector<int32_t> expected = vector["expected_zero_point"];
    std::vector<int32_t> found = result->encoding.zero_point;
    if (found.size() == 1) found.resize(expected.size(), found[0]);
    EXPECT_EQ(found, expected);
  }
}

using Vectors = LaneTest;
ON_BOTH_LANES(Vectors);

TEST_P(Vectors, GiveTheExactBytes) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(TESTS_PATH "/vectors")) {
    if (entry.path().extension() != ".jsonl") continue;
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line); ++count) {
      Check(client_, GetParam(), Json::parse(line));
    }
  }
  EXPECT_GE(count, 195);
}

}  // namespace
}  // namespace quantwire::test
