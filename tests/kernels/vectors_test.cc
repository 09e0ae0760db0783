// The results that other programs gave, in tests/vectors/.

#include <gtest/gtest.h>

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "kernels/reference/reference.h"
#include "kernels/reference/self_check.h"
#include "tests/kernels/describe.h"
#include "tests/kernels/feed.h"

namespace quantwire::kernels {
namespace {

using nlohmann::json;

struct Vector {
  std::string name;
  Conversion conversion{};
  std::vector<std::byte> input{};
  std::vector<std::byte> expected{};
  Parameters computed{};
};

template <class T>
void Read(const json& object, const char* key, T& into) {
  if (object.contains(key)) object.at(key).get_to(into);
}

template <class T>
void Read(const json& object, const char* key, std::optional<T>& into) {
  if (object.contains(key)) into = object.at(key).get<T>();
}

std::vector<std::byte> FromHex(const std::string& hex) {
  const std::string bytes = absl::HexStringToBytes(hex);
  const Bytes view = std::as_bytes(std::span(bytes));
  return {view.begin(), view.end()};
}

Encoding ReadEncoding(const json& object) {
  Encoding encoding;
  Read(object, "dtype", encoding.dtype);
  Read(object, "axis", encoding.granularity.axis);
  Read(object, "block_size", encoding.granularity.block_size);
  Read(object, "scale", encoding.parameters.scale);
  Read(object, "multiplier", encoding.parameters.multiplier);
  Read(object, "zero_point", encoding.parameters.zero_point);
  Read(object, "min", encoding.parameters.min);
  Read(object, "max", encoding.parameters.max);
  Read(object, "tensor_scale", encoding.parameters.tensor_scale);
  Read(object, "symmetric", encoding.symmetric);
  if (object.contains("clamp")) encoding.clamp = Clamp{object["clamp"][0], object["clamp"][1]};
  return encoding;
}

Vector ReadVector(const json& object) {
  Vector vector{.name = object.at("name"),
                .input = FromHex(object.at("input")),
                .expected = FromHex(object.at("expected"))};
  Conversion& conversion = vector.conversion;
  conversion.input.source = ReadEncoding(object.at("from"));
  conversion.target = ReadEncoding(object.at("to"));
  conversion.cast = object.at("op") == "cast";
  Read(object, "shape", conversion.input.shape);
  Read(object, "begin", conversion.input.begin);
  Read(object, "size", conversion.input.size);
  Read(object, "importance", conversion.importance);
  Read(object, "profile",
       object.at("op") == "dequantize" ? conversion.input.source.profile
                                       : conversion.target.profile);
  Read(object, "expected_scale", vector.computed.scale);
  Read(object, "expected_zero_point", vector.computed.zero_point);
  Read(object, "expected_tensor_scale", vector.computed.tensor_scale);
  return vector;
}

std::vector<std::string> VectorFiles() {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(VECTORS_DIR)) {
    if (file.path().extension() == ".jsonl") names.push_back(file.path().filename());
  }
  return names;
}

class Vectors : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    std::ifstream file(std::filesystem::path(VECTORS_DIR) / GetParam());
    for (std::string line; std::getline(file, line);) {
      vectors_.push_back(ReadVector(json::parse(line)));
    }
    ASSERT_FALSE(vectors_.empty());
  }

  std::vector<Vector> vectors_;
};

TEST_P(Vectors, AreMatchedByTheReferenceAndByEveryInstructionSet) {
  for (const auto& [name, conversion, input, expected, computed] : vectors_) {
    const reference::Outcome by_reference = reference::Convert(conversion, input);
    reference::Outcome wanted = by_reference;
    wanted.bytes = expected;
    wanted.computed = computed;
    EXPECT_EQ(Difference(conversion, input, wanted, by_reference), "") << name << ", reference";
    for (const Engine& engine : Engines()) {
      for (const Feeding feeding : {Feeding{}, Feeding{.max_piece = 7, .max_room = 1}}) {
        EXPECT_EQ(Difference(conversion, input, wanted, Feed(engine, conversion, input, feeding)),
                  "")
            << name << ", " << Describe(engine, feeding);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Files, Vectors, testing::ValuesIn(VectorFiles()));

TEST(SelfCheck, PassesOnEveryInstructionSet) {
  for (const Engine& engine : Engines()) EXPECT_EQ(reference::SelfCheck(engine), absl::OkStatus());
}

}  // namespace
}  // namespace quantwire::kernels
