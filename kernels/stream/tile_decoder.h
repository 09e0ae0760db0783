// Reads consecutive tiles of one side's elements, as codes or as float32.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/isa/loops.h"
#include "kernels/plan/plan.h"
#include "kernels/stream/normalizer.h"
#include "kernels/stream/parameter_feed.h"
#include "kernels/stream/parameter_window.h"
#include "kernels/stream/reader.h"

namespace quantwire::kernels {

inline Tally& operator+=(Tally& sum, const Tally& more) {
  return sum = {sum.low + more.low, sum.high + more.high, sum.nan + more.nan,
                sum.overflow + more.overflow};
}

// The length of the next tile: whole runs while there are any, so that only a last short tile has
// to be copied and padded.
inline int64_t TileLength(int64_t room) {
  return room < kRunMultiple ? room : room & -kRunMultiple;
}

// What one side of a conversion reads from.
struct Source {
  const Loops& loops;
  const Side& side;
  const ParameterWindow& window;
  View view;
};

// The longest tiles of decoded values, and of codes that are held a byte each. Starting a tile
// takes as long as converting several hundred elements.
inline constexpr int64_t kFloatTile = 2 * kTile;
inline constexpr int64_t kCodeTile = 4 * kTile;

// Which input is fetched during a pass: from `distance` bytes beyond the pass's start, at this many
// quarters of its pace. Passes over the same elements share out the fetching of the next ones, so
// that memory is never idle.
struct Lookahead {
  int64_t distance = kPrefetchDistance;
  int64_t quarters = 4;
};

class TileDecoder {
 public:
  // `first` lies on a byte.
  TileDecoder(const Source& source, int64_t first);

  // The longest tile that may come next: for Codes and Into, and for Floats.
  int64_t CodesRoom() const;
  int64_t FloatsRoom() const;

  // Each of these moves on by `count`. What it returns lasts until the next call.

  // Codes in whole bytes, padded with zeros.
  const void* Codes(int64_t count, RunParameters& parameters);
  // float32 values, padded with NaN: as they are decoded, and after any normalization.
  const void* Decoded(int64_t count);
  const void* Floats(int64_t count);
  // The same, written to `out`; only for a count of whole runs, and unless MayOverflow.
  void Into(int64_t count, void* out, bool stream, Prefetch prefetch, Tally& tally);

  // Whether a finite code may be decoded as infinity.
  bool MayOverflow() const;
  // How many of the codes behind the last Floats were infinite themselves, and still are.
  int64_t CountInfinite() const;

  // Starts a pass here.
  void Look(Lookahead lookahead);
  // The input to fetch during the next tile.
  Prefetch Ahead() const;

 private:
  // The next tile's bytes, if they lie together in the view.
  const std::byte* InPlace(int64_t size) const;
  Loop NextDecoder() const;

  const Source* source_;
  const Format* format_;
  Packing packing_;
  int64_t position_;
  int64_t fused_end_;
  Loop plain_;
  Lookahead lookahead_;
  int64_t pass_start_;
  const void* last_codes_ = nullptr;
  const void* last_floats_ = nullptr;
  int64_t last_count_ = 0;
  ParameterFeed feed_;
  Normalizer normalizer_;
  alignas(64) std::byte raw_[kTile * sizeof(double)];
  alignas(64) std::byte unpacked_[kCodeTile];
  alignas(64) float floats_[kFloatTile];
};

}  // namespace quantwire::kernels
