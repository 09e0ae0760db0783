#include "kernels/stream/tile_decoder.h"

#include <bit>
#include <cstring>
#include <limits>

namespace quantwire::kernels {

TileDecoder::TileDecoder(const Source& source, int64_t first)
    : source_(&source),
      format_(source.view.format),
      packing_(format_->packing(source.side.profile->low_bit_first)),
      position_(first),
      // ONE's vector loop takes eight elements at a time, and leaves the rest to its scalar one.
      fused_end_(
          source.side.profile->decoding == Decoding::kFused ? source.side.grid.elements() & -8 : 0),
      plain_(
          format_->decoder(source.side.ranged ? source.side.profile->decoding : Decoding::kPlain)),
      pass_start_(first),
      feed_(source.loops, source.side, source.window, source.window.decoding_factor(), first),
      normalizer_(source) {}

int64_t TileDecoder::CodesRoom() const {
  int64_t room = std::min(feed_.Room(), packing_.bits == 0 ? kMaxRun : kCodeTile);
  if (const Slice* slice = source_->view.slice) {
    const int64_t together =
        source_->view.widener != nullptr ? 0 : slice->RunAt(format_->BytesOf(position_));
    room = std::min(room, format_->ElementsIn(std::max<int64_t>(together, sizeof raw_)));
  }
  return position_ < fused_end_ ? std::min(room, fused_end_ - position_) : room;
}

int64_t TileDecoder::FloatsRoom() const {
  if (source_->side.normalization.active) return std::min(CodesRoom(), kTile);
  return format_->native ? CodesRoom() : std::min(CodesRoom(), kFloatTile);
}

const std::byte* TileDecoder::InPlace(int64_t size) const {
  const View& view = source_->view;
  const int64_t at = format_->BytesOf(position_);
  if (view.slice == nullptr) return view.data + (at - view.origin);
  if (view.widener != nullptr || view.slice->RunAt(at) < size) return nullptr;
  return view.data + (view.slice->RawAt(at) - view.origin);
}

const void* TileDecoder::Codes(int64_t count, RunParameters& parameters) {
  const int64_t size = format_->BytesOf(count);
  const std::byte* codes = InPlace(size);
  if (codes == nullptr) {
    source_->view.Gather(format_->BytesOf(position_), size, raw_);
    codes = raw_;
  }
  if (count != Padded(count)) {
    if (codes != raw_) std::memcpy(raw_, codes, size);
    std::memset(raw_ + size, 0, format_->BytesOf(Padded(count)) - size);
    codes = raw_;
  }
  if (packing_.bits != 0) {
    source_->loops.unpack({.in = codes, .out = unpacked_, .count = Padded(count)}, packing_);
    codes = unpacked_;
  }
  feed_.Next(count, parameters);
  position_ += count;
  return codes;
}

Loop TileDecoder::NextDecoder() const {
  return position_ < fused_end_ ? format_->decoder(Decoding::kFused) : plain_;
}

const void* TileDecoder::Floats(int64_t count) {
  const void* decoded = Decoded(count);
  if (!source_->side.normalization.active) return decoded;
  return normalizer_.Apply(decoded, position_ - count, count);
}

const void* TileDecoder::Decoded(int64_t count) {
  const Loop decode = NextDecoder();
  Run run{.out = floats_, .count = Padded(count), .prefetch = {floats_, 0}};
  run.in = Codes(count, run.parameters);
  last_codes_ = last_floats_ = run.in;
  last_count_ = count;
  if (format_->native && count == run.count) return run.in;
  last_floats_ = floats_;
  Tally unused{};
  decode(run, unused);
  if (source_->side.shifts()) {
    run.in = floats_;
    source_->loops.shift(run, 1);
  }
  std::fill(floats_ + count, floats_ + run.count, std::numeric_limits<float>::quiet_NaN());
  return floats_;
}

void TileDecoder::Into(int64_t count, void* out, bool stream, Prefetch prefetch, Tally& tally) {
  const Loop decode = NextDecoder();
  Run run{.out = out, .count = count, .prefetch = prefetch, .stream = stream};
  run.in = Codes(count, run.parameters);
  decode(run, tally);
}

bool TileDecoder::MayOverflow() const {
  const bool wider_than_float32 = format_->BytesOf(kRunMultiple) > kRunMultiple * 4;
  return wider_than_float32 || source_->side.shifts() || source_->side.normalization.active ||
         source_->window.has_huge_values();
}

int64_t TileDecoder::CountInfinite() const {
  if (source_->side.normalization.reach.vector != 0) return 0;
  if (format_->count_infinite != nullptr) return format_->count_infinite(last_codes_, last_count_);
  if (format_->has_parameters()) return 0;
  Tally found{};
  source_->loops.ranges->count_non_finite({.in = last_floats_, .count = Padded(last_count_)},
                                          found);
  return found.low + found.high;
}

void TileDecoder::Look(Lookahead lookahead) {
  lookahead_ = lookahead;
  pass_start_ = position_;
}

Prefetch TileDecoder::Ahead() const {
  const int64_t lag = format_->BytesOf(position_ - pass_start_) * (4 - lookahead_.quarters) / 4;
  // A tile is decoded in one go, so all of the next must be fetched during this one.
  const int64_t distance =
      std::max(lookahead_.distance, format_->native ? 0 : format_->BytesOf(kFloatTile));
  // The address is only ever prefetched, so it may lie beyond the input.
  const uintptr_t next = std::bit_cast<uintptr_t>(InPlace(1)) + distance - lag;
  return {std::bit_cast<const void*>(next),
          format_->BytesOf(kRunMultiple) * lookahead_.quarters / (kRunMultiple / 4)};
}

}  // namespace quantwire::kernels
