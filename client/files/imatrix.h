// The importance matrices of llama-imatrix, as GGUF or in its older .dat form. For each tensor they
// have the mean square of the input to each column, or to each column of each expert.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "quantwire/stream.h"

namespace quantwire::files {

// One tensor's weights. They stay in the file, since those of all a model's experts take gigabytes.
struct ImatrixEntry {
  // Float32 sums, in runs of `run_length`.
  Source sums{};
  int64_t run_length = 0;
  // What divides each run. Where that is not positive, nothing was seen and the weights are 1.
  std::vector<float> counts{};

  int64_t size() const { return sums.size / int64_t{sizeof(float)}; }
  absl::StatusOr<std::vector<float>> Read(int64_t first, int64_t count) const;
};

struct Imatrix {
  // As the user gave it.
  std::string path{};
  // By the names of their tensors.
  std::map<std::string, ImatrixEntry> entries{};
  // The text that it was made from, and the number of that text's chunks.
  std::optional<std::string> dataset{};
  int64_t chunks = 0;
};

// Checks that every weight is finite and not negative.
absl::StatusOr<Imatrix> OpenImatrix(const std::filesystem::path& path, const std::stop_token& stop);

}  // namespace quantwire::files
