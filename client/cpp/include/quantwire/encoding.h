// How a tensor's elements are written, and the JSON file that holds such a description. The fields
// mean what those of the same names mean in proto/quantwire/v1/tensor.proto.
//
//   Encoding per_row{.dtype = "int8", .axis = 0};  // the server computes the scales
//   Encoding fixed{.dtype = "uint8", .scale = {0.1f}, .zero_point = {128}};

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quantwire {

// The length of each axis; empty for a scalar.
using Shape = std::vector<int64_t>;

// An inclusive range of codes.
struct Clamp {
  int32_t low = 0;
  int32_t high = 0;

  bool operator==(const Clamp&) const = default;
};

struct Encoding {
  std::string dtype{};
  std::string profile{};
  // As in ONNX, the axis that is kept: one group per index.
  std::optional<int64_t> axis{};
  std::optional<int64_t> block_size{};
  Shape block_shape{};
  // One value per group, row-major. A single zero point or offset may stand for all.
  std::vector<float> scale{};
  std::vector<float> multiplier{};
  std::vector<int32_t> zero_point{};
  std::vector<float> offset{};
  std::vector<float> min{};
  std::vector<float> max{};
  std::optional<Clamp> clamp{};
  std::optional<bool> symmetric{};
  std::optional<bool> saturate{};
  std::string scale_dtype{};
  // For "nvfp4": one value, which every scale is divided by.
  std::vector<float> tensor_scale{};

  bool operator==(const Encoding&) const = default;
};

// The contents of an encoding file, which every client and the command read and write.
struct EncodingFile {
  Encoding encoding{};
  // Of the codes that the file lies beside, if any.
  std::optional<Shape> shape{};

  static absl::StatusOr<EncodingFile> FromJson(std::string_view json);
  std::string ToJson() const;
};

}  // namespace quantwire
