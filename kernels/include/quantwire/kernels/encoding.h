// How a tensor's elements are written. The fields mean what those of the same names mean in
// proto/quantwire/v1/tensor.proto.
//
//   Encoding per_row{.dtype = "int8", .granularity = {.axis = 0}};  // scales will be computed
//   Encoding fixed{.dtype = "uint8", .parameters = {.scale = {0.1f}, .zero_point = {128}}};

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace quantwire::kernels {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// Which elements share their parameters. With nothing set, all of them do.
struct Granularity {
  std::optional<int64_t> axis{};
  std::optional<int64_t> block_size{};
  std::vector<int64_t> block_shape{};
};

// One value per group, row-major. A single zero point or offset may stand for all.
struct Parameters {
  std::vector<float> scale{};
  std::vector<float> multiplier{};
  std::vector<int32_t> zero_point{};
  std::vector<float> offset{};
  std::vector<float> min{};
  std::vector<float> max{};
  // One value for the whole tensor. It is never streamed.
  std::vector<float> tensor_scale{};

  bool operator==(const Parameters&) const = default;
};

// An inclusive range of codes.
struct Clamp {
  int32_t low = 0;
  int32_t high = 0;
};

struct Encoding {
  std::string dtype{};
  std::string profile{};
  Granularity granularity{};
  Parameters parameters{};
  std::optional<Clamp> clamp{};
  std::optional<bool> symmetric{};
  std::optional<bool> saturate{};
  std::string scale_dtype{};
};

// What is done to the values of a slice before they are observed or encoded: (x - mean) / std, and
// then unit length. As `Normalization` in proto/quantwire/v1/quantizer.proto.
struct Normalization {
  std::vector<float> mean{};
  std::vector<float> std{};
  std::optional<int64_t> channel_axis{};
  bool unit_length = false;

  bool operator==(const Normalization&) const = default;
};

// A tensor that is about to be read, and the part of it that is wanted.
struct Input {
  std::vector<int64_t> shape{};
  Encoding source{};
  std::vector<int64_t> begin{};
  std::vector<int64_t> size{};
  // The parameter arrays that will be pushed beside the data, such as "source.scale".
  std::vector<std::string> streamed{};
  Normalization normalization{};
};

}  // namespace quantwire::kernels
