// What `quantwire compare` finds, whatever it compares, and how that is printed.

#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace quantwire::cli {

// Of one tensor or of several.
struct Loss {
  double Sqnr() const { return noise == 0 ? INFINITY : 10 * std::log10(signal / noise); }

  int64_t count = 0;
  // With the parameters.
  int64_t bytes = 0;
  // Unknown for a result that was read from a file.
  std::optional<int64_t> clipped = 0;
  // Sums of squares.
  double signal = 0;
  double noise = 0;
};

// What one encoding, scheme or file makes of the tensors.
struct Trial {
  struct Outcome {
    std::string name;
    std::string dtype;
    Loss loss;
  };

  void Add(Outcome outcome);

  // The flags that ask for it, or the file's name.
  std::string label{};
  Loss total{};
  std::vector<Outcome> tensors{};
  // How many of them the encoding cannot take, which count as they are.
  size_t unfit = 0;
};

// Ranks them by size, then by SQNR, then by clipping.
void PrintRanking(const Flags& flags, std::vector<Trial> trials,
                  const std::vector<std::string>& warnings);

// The sum of the squares of a tensor's finite values.
absl::StatusOr<double> SignalOf(const Service& service, const TensorSource& source);

// The sum of the squares of a conversion's errors, which it was asked to measure.
double NoiseOf(const Report& report);

}  // namespace quantwire::cli
