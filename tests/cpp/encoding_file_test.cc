// What only this client's encoding files have. The rest is in tests/conformance.

#include "tests/cpp/support.h"

namespace quantwire::test {
namespace {

TEST(EncodingFile, TellsAScalarsShapeFromNone) {
  for (const auto& shape : std::vector<std::optional<Shape>>{std::nullopt, Shape(), Shape{2, 3}}) {
    EXPECT_TRUE(Value(EncodingFile::FromJson(EncodingFile{kUnitInt8, shape}.ToJson())).shape ==
                shape);
  }
}

TEST(EncodingFile, IsShortToRead) {
  EXPECT_EQ((EncodingFile{{.dtype = "int8", .scale = {0.1F}}}.ToJson()),
            "{\n  \"format\": \"quantwire-encoding\",\n  \"version\": 1,\n"
            "  \"dtype\": \"int8\",\n  \"scale\": [0.1]\n}\n");
}

TEST(EncodingFile, NamesAnArrayOfAnyDepthWhereANumberBelongs) {
  const std::string text = R"({"format": "quantwire-encoding", "version": 1, "scale": )" +
                           std::string(200'000, '[') + std::string(200'000, ']') + "}";
  EXPECT_TRUE(Fails(EncodingFile::FromJson(text), kInvalid, "\"scale\" has an array"));
}

}  // namespace
}  // namespace quantwire::test
