#pragma once

#include <string>
#include <vector>

namespace quantwire::models {

// These are llama-quantize's flags of the same names. Types are canonical names, or empty.
struct GgufOptions {
  struct TensorType {
    // A regular expression, found anywhere in a name.
    std::string pattern;
    std::string type;
  };

  std::vector<TensorType> tensor_types{};
  std::string output_tensor_type{};
  std::string token_embedding_type{};
  bool pure = false;
  bool leave_output_tensor = false;
  bool allow_requantize = false;
  bool keep_split = false;
  // Makes a warning of the lack of a matrix.
  bool dry_run = false;
};

}  // namespace quantwire::models
