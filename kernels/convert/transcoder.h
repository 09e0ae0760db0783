// Takes consecutive tiles from the source's bytes to the target's, through these stages:
//
//   [gather] -> [unpack] -> decode -> [+ offset] -> [normalize] -> [- offset] -> encode -> [pack]
//
// float32 needs no decoding as a source, and no encoding as a target. A profile's own
// integer rule stands in for decoding, and a ByteTable for everything. A search is given
// several tiles at once.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/convert/column_weights.h"
#include "kernels/isa/loops.h"
#include "kernels/plan/plan.h"
#include "kernels/stream/parameter_feed.h"
#include "kernels/stream/parameter_window.h"
#include "kernels/stream/tile_decoder.h"

namespace quantwire::kernels {

// A conversion's table, with the way that its codes run.
struct CodeTable {
  ByteTable table;
  bool descending;
};

// What the threads of one step share.
struct Job {
  const Plan& plan;
  Source source;
  const ParameterWindow& target_window;
  std::byte* out = nullptr;
  int64_t out_origin = 0;  // the offset that `out` has in the result's bytes
  bool stream = false;     // whether to write around the cache
  const CodeTable* table = nullptr;
  const ColumnWeights* weights = nullptr;
};

// The table of a job that has constant parameters, if it is between one-byte integers.
std::optional<CodeTable> Tabulate(const Job& job);

class Transcoder {
 public:
  // Positions are multiples of the plan's unit, or the tensor's end.
  Transcoder(const Job& job, int64_t first);

  void ConvertTo(int64_t end, Lookahead lookahead = {});

  // Makes the output visible to other threads.
  Tally Finish();

 private:
  int64_t NextLength(int64_t end, const std::byte* out) const;
  void ConvertTile(int64_t count, std::byte* out);
  void LookUp(Run& run);
  void Rescale(int64_t count, Run& run);
  void Search(int64_t count, Run& run);
  void Encode(int64_t count, Run& run);

  const Job* job_;
  const Side* target_;
  const Loops* loops_;
  Packing packing_;
  Loop encoder_;
  bool decodes_into_output_ = false;
  int64_t position_;
  int64_t short_block_start_;
  Tally tally_{};
  TileDecoder decoder_;
  ParameterFeed feed_;
  alignas(64) float floats_[kFloatTile];
  alignas(64) std::byte codes_[kCodeTile];
  alignas(64) std::byte tail_[kRunMultiple * sizeof(float)];
};

}  // namespace quantwire::kernels
