#include "kernels/convert/byte_table.h"

#include <algorithm>
#include <cstdint>

namespace quantwire::kernels {

std::optional<ByteTable> FitByteTable(const std::array<int, 256>& codes, bool signed_inputs,
                                      int before, int after) {
  const int end = 256 - after;
  const auto differs = [&](int from, int to) {
    return std::any_of(codes.begin() + from, codes.begin() + to,
                       [&](int code) { return code != codes[from]; });
  };
  if (differs(0, before) || differs(end, 256)) return std::nullopt;

  // Each code has to be by_high + by_low, or one more. Those are constraints on differences, which
  // Bellman and Ford's method settles in a round for each unknown, or never.
  int by_high[16] = {};
  int by_low[16] = {};
  bool settled = false;
  for (int round = 0; round <= 32 && !settled; ++round) {
    settled = true;
    for (int i = before; i < end; ++i) {
      const int carry = codes[i] - by_high[i / 16] - by_low[i % 16];
      if (carry < 0) by_high[i / 16] += carry;
      if (carry > 1) by_low[i % 16] += carry - 1;
      settled = settled && (carry == 0 || carry == 1);
    }
  }
  if (!settled) return std::nullopt;

  ByteTable table{.flip = static_cast<uint8_t>(signed_inputs ? 0 : 0x80),
                  .first = static_cast<int8_t>(before - 128),
                  .last = static_cast<int8_t>(127 - after),
                  .before_first = static_cast<uint8_t>(codes.front()),
                  .after_last = static_cast<uint8_t>(codes.back())};
  for (int i = before; i < end; ++i) {
    const int high = (i / 16) ^ (signed_inputs ? 8 : 0);
    table.by_high[high] = static_cast<uint8_t>(by_high[i / 16]);
    table.by_low[i % 16] = static_cast<uint8_t>(by_low[i % 16]);
    table.carries[high / 8][i % 16] |= (codes[i] - by_high[i / 16] - by_low[i % 16]) << high % 8;
  }
  return table;
}

}  // namespace quantwire::kernels
