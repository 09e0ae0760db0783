// Reads a fuzzer's input as a run of choices. Past its end every choice is the first.

#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <iterator>
#include <limits>
#include <string>
#include <string_view>

namespace quantwire::fuzz {

class Dice {
 public:
  explicit Dice(std::string_view input) : rest_(input) {}

  bool spent() const { return rest_.empty(); }

  // From 0 to `count` - 1, for a count of at most 65,536.
  int Below(int64_t count) { return static_cast<int>(Bits(count > 256 ? 2 : 1) % count); }
  bool OneIn(int count) { return Below(count) == count - 1; }

  template <class Choices>
  const auto& Pick(const Choices& choices) {
    return choices[Below(std::ssize(choices))];
  }

  // Mostly from 0 to `usual` - 1, and now and then at an edge.
  int64_t Integer(int usual) {
    using Range = std::numeric_limits<int64_t>;
    constexpr int64_t kEdges[] = {-1,       -2,       32,       64,           128,         1 << 16,
                                  1L << 31, 1L << 40, 1L << 62, Range::max(), Range::min()};
    return OneIn(16) ? Pick(kEdges) : Below(usual);
  }

  float Float() {
    return OneIn(8) ? std::bit_cast<float>(Bits(4)) : static_cast<float>(1 + Below(256)) / 16;
  }

  // Up to `size` bytes as they come.
  std::string Take(size_t size) {
    std::string bytes(rest_.substr(0, size));
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  // Exactly `size` bytes, which repeat a few of the input's.
  std::string Fill(size_t size) {
    std::string bytes = Take(Below(32)) + '\0';
    while (bytes.size() < size) bytes += bytes;
    bytes.resize(size);
    return bytes;
  }

 private:
  uint32_t Bits(size_t size) {
    uint32_t bits = 0;
    rest_.remove_prefix(rest_.copy(reinterpret_cast<char*>(&bits), size));
    return bits;
  }

  std::string_view rest_;
};

}  // namespace quantwire::fuzz
