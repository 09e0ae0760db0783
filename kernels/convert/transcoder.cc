#include "kernels/convert/transcoder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/convert/byte_table.h"

namespace quantwire::kernels {
namespace {

constexpr int64_t kCacheLine = 64;

int64_t BytesToCacheLine(const std::byte* address) {
  return static_cast<int64_t>(-std::bit_cast<uintptr_t>(address) % kCacheLine);
}

bool IsByteInteger(const Format& format) {
  return format.integer && format.unit_elements == 1 && format.unit_bytes == 1;
}

}  // namespace

std::optional<CodeTable> Tabulate(const Job& job) {
  // Below this, filling the table costs more than it saves.
  constexpr int64_t kMinElements = 4096;
  const Plan& plan = job.plan;
  const Format& format = *job.source.view.format;
  if (!IsByteInteger(format) || !IsByteInteger(*plan.target.format) || plan.target.computed ||
      plan.source.grid.groups() != 1 || plan.target.grid.groups() != 1 ||
      plan.source.profile->decoding == Decoding::kFused || plan.source.normalization.active ||
      plan.target.grid.elements() < kMinElements) {
    return std::nullopt;
  }
  // Codes narrower than a byte come in an int8, signed or not.
  const bool is_signed = format.high <= INT8_MAX;
  std::byte ascending[256];
  std::byte results[256];
  for (int i = 0; i < 256; ++i) ascending[i] = static_cast<std::byte>(is_signed ? i - 128 : i);
  const Source source{job.source.loops, job.source.side, job.source.window, {&format, ascending}};
  const Job sample{plan, source, job.target_window, results};
  Transcoder transcoder(sample, 0);
  transcoder.ConvertTo(256);
  Tally clipped = transcoder.Finish();
  if (clipped.low == 256 || clipped.high == 256) return std::nullopt;

  const bool descending = (!plan.source.ranged && *source.window.decoding_factor().At(0) < 0) !=
                          (!plan.target.ranged && *job.target_window.encoding_factor().At(0) < 0);
  if (descending) std::swap(clipped.low, clipped.high);
  std::array<int, 256> codes{};
  std::ranges::transform(results, codes.begin(), [&](std::byte code) -> int {
    return plan.target.format->is_unsigned() ? static_cast<int>(code) : static_cast<int8_t>(code);
  });
  const std::optional<ByteTable> table =
      FitByteTable(codes, is_signed, static_cast<int>(clipped.low), static_cast<int>(clipped.high));
  if (!table) return std::nullopt;
  return CodeTable{*table, descending};
}

Transcoder::Transcoder(const Job& job, int64_t first)
    : job_(&job),
      target_(&job.plan.target),
      loops_(&job.source.loops),
      packing_(target_->packing()),
      encoder_(job.plan.weighted ? target_->format->weighting.encode
                                 : target_->format->encoder(target_->rounding)),
      position_(first),
      short_block_start_(target_->short_block_start()),
      decoder_(job.source, first),
      feed_(*loops_, *target_, job.target_window, job.target_window.encoding_factor(), first) {
  decodes_into_output_ = target_->format->native && !decoder_.MayOverflow();
}

void Transcoder::ConvertTo(int64_t end, Lookahead lookahead) {
  decoder_.Look(lookahead);
  while (position_ < end) {
    std::byte* out = job_->out + (target_->format->BytesOf(position_) - job_->out_origin);
    const int64_t count = NextLength(end, out);
    ConvertTile(count, out);
    position_ += count;
  }
}

Tally Transcoder::Finish() {
  if (job_->stream) loops_->fence();
  return tally_;
}

int64_t Transcoder::NextLength(int64_t end, const std::byte* out) const {
  if (job_->plan.searches()) return TileLength(std::min(end - position_, kSearchRun));
  if (position_ < short_block_start_) end = std::min(end, short_block_start_);
  int64_t room = std::min(end - position_, feed_.Room());
  if (decodes_into_output_ || job_->table != nullptr) {
    room = std::min(room, decoder_.CodesRoom());
  } else {
    room = std::min(room, decoder_.FloatsRoom());
    if (packing_.bits != 0) room = std::min(room, kCodeTile);
    if (target_->shifts()) room = std::min(room, kTile);
  }
  // A short tile brings a long streamed output to a cache line, where the rest then stays.
  const int64_t gap = BytesToCacheLine(out);
  if (job_->stream && gap != 0 && end - position_ >= kMaxRun) {
    const int64_t lead = target_->format->ElementsIn(gap);
    if (target_->format->BytesOf(lead) == gap && lead % job_->plan.unit == 0) {
      room = std::min(room, lead);
    }
  }
  return TileLength(room);
}

void Transcoder::ConvertTile(int64_t count, std::byte* out) {
  const bool whole = count == Padded(count);
  Run run{.out = whole ? out : tail_,
          .count = Padded(count),
          .bounds = target_->bounds,
          .prefetch = decoder_.Ahead(),
          .stream = job_->stream && whole && BytesToCacheLine(out) == 0};
  if (whole && job_->table != nullptr) {
    LookUp(run);
  } else if (whole && decodes_into_output_) {
    decoder_.Into(count, out, run.stream, run.prefetch, tally_);
  } else if (job_->plan.rescaling != Rescaling::kNone) {
    Rescale(count, run);
  } else if (job_->plan.searches()) {
    Search(count, run);
  } else {
    Encode(count, run);
  }
  if (whole) return;

  tally_.nan -= run.count - count;
  const int64_t size = target_->format->BytesOf(count);
  // The last byte's unused bits are zero, but where codes start at the top they hold the code of 0,
  // as the padding has and bitsandbytes leaves.
  const auto used_bits = static_cast<int>(count * packing_.bits % 8);
  if (used_bits != 0 && !packing_.high_first) tail_[size - 1] &= std::byte((1 << used_bits) - 1);
  std::memcpy(out, tail_, size);
}

void Transcoder::LookUp(Run& run) {
  run.in = decoder_.Codes(run.count, run.parameters);
  Tally outside{};
  loops_->look_up(run, job_->table->table, outside);
  if (job_->table->descending) std::swap(outside.low, outside.high);
  tally_.low += outside.low;
  tally_.high += outside.high;
}

void Transcoder::Rescale(int64_t count, Run& run) {
  RunParameters from{};
  Run first_stage{
      .in = decoder_.Codes(count, from), .out = floats_, .count = count, .bounds = run.bounds};
  feed_.Next(count, first_stage.parameters);
  job_->source.view.format->rescale(job_->plan.rescaling, from, first_stage, tally_);
  std::fill(floats_ + count, floats_ + run.count, __builtin_nanf(""));

  // The codes are final, so the encoder only narrows them.
  static constexpr float kOne = 1;
  static constexpr int32_t kZero = 0;
  run.in = floats_;
  run.parameters = {.factor = &kOne, .zero_point = &kZero};
  run.bounds = {.low = target_->format->low, .high = target_->format->high};
  encoder_(run, tally_);
}

void Transcoder::Search(int64_t count, Run& run) {
  alignas(64) float values[kSearchRun];
  alignas(64) float weights[kSearchRun];
  alignas(64) float row_sums[kSearchRun];
  for (int64_t done = 0; done < count;) {
    const int64_t length = TileLength(std::min(count - done, decoder_.FloatsRoom()));
    std::memcpy(values + done, decoder_.Floats(length), Padded(length) * sizeof(float));
    done += length;
  }
  Importance importance{};
  if (job_->weights != nullptr) {
    importance = job_->weights->Spread(position_, count, weights, row_sums);
    run.importance = &importance;
  }
  run.in = values;
  encoder_(run, tally_);
}

void Transcoder::Encode(int64_t count, Run& run) {
  Loop encode = encoder_;
  run.in = decoder_.Floats(count);
  feed_.Next(count, run.parameters);
  float divisor = 0;
  if (position_ >= short_block_start_) {
    encode = target_->format->encoder(Rounding::kDivideEven);
    divisor = std::max(*job_->target_window.decoding_factor().At(target_->grid.groups() - 1),
                       target_->format->scales->floor);
    run.parameters.factor = &divisor;
  }
  if (target_->shifts()) {
    loops_->shift({.in = run.in, .out = floats_, .count = run.count, .parameters = run.parameters},
                  -1);
    run.in = floats_;
  }
  if (packing_.bits == 0) {
    const int64_t overflow_before = tally_.overflow;
    encode(run, tally_);
    if (tally_.overflow > overflow_before && target_->format->castable) {
      // The input may have changed since it was encoded.
      tally_.overflow = std::max(overflow_before, tally_.overflow - decoder_.CountInfinite());
    }
    return;
  }
  const Run last_stage{.in = codes_, .out = run.out, .count = run.count, .stream = run.stream};
  run.out = codes_;
  run.stream = false;
  encode(run, tally_);
  loops_->pack(last_stage, packing_);
}

}  // namespace quantwire::kernels
