// How a checkpoint stores one quantized layer, in the layout of compressed-tensors: which arrays
// take the place of its weight, and how their bytes become the service's, in both directions.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/files/plan.h"
#include "client/models/tensor_info.h"

namespace quantwire::models {

// A way to store codes.
struct Codes {
  // Null if the config's words name none.
  static const Codes* Find(const std::string& format, const std::string& type, int64_t bits);

  // The service's type.
  const char* dtype;
  // These three in the config's words.
  const char* format;
  const char* type;
  int bits;
  // The type of the array that holds them.
  const char* stored;
  // The type of the array of scales, where that is not the weight's, and the codes that share one.
  const char* scale = nullptr;
  int64_t group = 0;

  bool in_words() const { return stored == std::string_view("int32"); }
  bool has_tensor_scale() const { return dtype == std::string_view("nvfp4"); }
};

inline constexpr Codes kFloat8Codes = {"float8_e4m3fn", "float-quantized", "float", 8,
                                       "float8_e4m3fn"};
inline constexpr Codes kInt8Codes = {"int8", "int-quantized", "int", 8, "int8"};
// Packed integers are stored less their lowest value, which a symmetric uint4 is too.
inline constexpr Codes kPacked4Codes = {"uint4", "pack-quantized", "int", 4, "int32"};
inline constexpr Codes kPacked8Codes = {"int8", "pack-quantized", "int", 8, "int32"};
inline constexpr Codes kNvfp4Codes = {"nvfp4", "nvfp4-pack-quantized", "float", 4,
                                      "uint8", "float8_e4m3fn",        16};
inline constexpr Codes kMxfp4Codes = {"mxfp4", "mxfp4-pack-quantized", "float", 4, "uint8", "uint8",
                                      32};
inline constexpr Codes kMxfp8Codes = {"mxfp8_e4m3",    "mxfp8-quantized", "float", 8,
                                      "float8_e4m3fn", "uint8",           32};

// By the ending that each adds to the weight's name, such as "_scale".
using LayerArrays = std::map<std::string, files::StoredArray>;

struct Layout {
  // The ending of the array of codes.
  std::string CodesEnding() const;
  // With no data. A weight of three axes is a stack of matrices.
  LayerArrays ArraysFor(const TensorInfo& weight) const;

  // The step that quantizes a matrix. `tensor_scale` is for the codes that have one.
  files::Step Quantizing(const files::StoredTensor& weight, float tensor_scale) const;

  // One tensor of codes, with parameters for each row. `arrays` are as ArraysFor has them, but for
  // the float type of the scales.
  absl::StatusOr<files::StoredTensor> Read(const TensorInfo& weight,
                                           const LayerArrays& arrays) const;

  bool operator==(const Layout&) const = default;

  const Codes* codes;
  // The rows and columns that share a scale, where 0 is all.
  int64_t height = 1;
  int64_t width = 0;
  bool symmetric = true;
};

}  // namespace quantwire::models
