// Drives a Converter or an Observer as an awkward but lawful caller would. Every buffer that the
// kernels see borders on a page that faults when touched.

#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/reference/reference.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::kernels {

// What a test of memory needs to know.
struct Watch {
  // Whether what is allocated now is the kernels' own, rather than their caller's.
  std::atomic<bool> in_kernels = false;
  int64_t bound = 0;  // their MemoryBound
};

struct Feeding {
  static constexpr int64_t kWhole = std::numeric_limits<int64_t>::max();

  uint64_t seed = 0;
  // Pieces of input, and the room for each step's output, have random sizes up to these.
  int64_t max_piece = kWhole;
  int64_t max_room = kWhole;
  // Pushes the parameter arrays beside the data, as late as the contract allows, under about the
  // lowest `max_parameters` that the tensor is accepted with.
  bool stream_parameters = false;
  // Breaks off a first attempt at the tensor, and restarts the converter.
  bool restarts = false;
  Watch* watch = nullptr;
};

// One engine for each instruction set of this CPU, kept for the whole run.
const std::vector<Engine>& Engines(int threads = 1);

absl::StatusOr<reference::Outcome> Feed(const Engine& engine, const Conversion& conversion,
                                        Bytes input, const Feeding& feeding = {});

absl::StatusOr<reference::Observed> Feed(const Engine& engine, const Observation& observation,
                                         Bytes input, const Feeding& feeding = {});

// Makes the bins ascend, adding the counts of those that come more than once.
void SortBins(Statistics& statistics);

template <class T>
Bytes AsBytes(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

}  // namespace quantwire::kernels
