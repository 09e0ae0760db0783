// What a conversion did to each tensor, told at its end.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "quantwire/tensor.h"

namespace quantwire::cli {

struct Summary {
  struct Converted {
    std::string name;
    std::string dtype;
    Shape shape;
    Report report;
  };
  struct LeftAlone {
    std::string name;
    // Reads on from the name, as "is an embedding".
    std::string reason;
  };

  void Add(const std::string& name, const Tensor& result) {
    converted.push_back({name, result.encoding.dtype, result.shape, result.report});
  }

  // At least one tensor has been converted.
  void Print(bool json) const;

  std::string output{};
  // Whether a server was named.
  bool remote = false;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  std::vector<Converted> converted{};
  std::vector<LeftAlone> left_alone{};
  // Files of a model's folder.
  std::vector<std::string> not_copied{};
  // Sentences about what is likely not what the user meant.
  std::vector<std::string> warnings{};
};

}  // namespace quantwire::cli
