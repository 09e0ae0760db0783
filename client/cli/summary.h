// What a conversion did to each tensor, told at its end.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/files/runner.h"

namespace quantwire::cli {

struct Summary {
  struct Planned {
    const files::Step* step;
    // In the output.
    int64_t bytes;
  };

  void Print(const Flags& flags, const files::Record& record) const;
  // For --dry-run.
  void PrintPlan(const Flags& flags, const std::vector<Planned>& planned) const;

  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  // Files of a model's folder.
  std::vector<std::string> not_copied{};
  // Sentences about what is likely not what the user meant.
  std::vector<std::string> warnings{};
  // Whether the tensors are a model's weights, among which NaN is damage.
  bool weights = false;
};

}  // namespace quantwire::cli
