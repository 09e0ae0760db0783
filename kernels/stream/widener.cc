#include "kernels/stream/widener.h"

#include <algorithm>
#include <cstring>

namespace quantwire::kernels {
namespace {

constexpr int64_t kWidenedAtOnce = 2048;

}  // namespace

Widener::Widener(const Loops& loops, const Side& source)
    : loops_(&loops),
      packed_(source.format),
      packing_(source.packing()),
      wide_(packed_->has_headers() ? *FindFormat(loops, "float32") : *packed_) {
  wide_.unit_elements = 1;
}

void Widener::Gather(const Slice& slice, const std::byte* packed, int64_t origin, int64_t dense,
                     int64_t size, std::byte* out) const {
  const int64_t end = dense + size;
  const int64_t packed_end = PackedAt(slice.RawAt(end - 1)) + packed_->unit_bytes;
  while (dense < end) {
    const int64_t first = PackedAt(slice.RawAt(dense));
    const int64_t length = std::min(packed_end - first, packed_->BytesOf(kWidenedAtOnce));
    alignas(64) std::byte padded[kWidenedAtOnce * sizeof(float)];
    alignas(64) std::byte wide[kWidenedAtOnce * sizeof(float)];
    const Run run{.in = padded,
                  .out = wide,
                  .count = Padded(packed_->ElementsIn(length)),
                  .prefetch = {padded, 0}};
    std::memcpy(padded, packed + (first - origin), length);
    std::memset(padded + length, 0, packed_->BytesOf(run.count) - length);
    if (packed_->has_headers()) {
      Tally unused{};
      packed_->decoder(Decoding::kPlain)(run, unused);
    } else {
      loops_->unpack(run, packing_);
    }
    const int64_t found = std::min(end, slice.DenseBefore(WideBefore(first + length))) - dense;
    slice.Gather(wide, WideBefore(first), dense, found, out);
    dense += found;
    out += found;
  }
}

}  // namespace quantwire::kernels
