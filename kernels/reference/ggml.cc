#include "kernels/reference/ggml.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "kernels/reference/searched.h"

namespace quantwire::reference {
namespace {

constexpr int kBlock = 32;
constexpr Format kHalf{"float16", Family::kFloat, 16};
constexpr Format kNibble{"uint4", Family::kInteger, 4};
constexpr Format kFifthBit{"uint1", Family::kInteger, 1};

bool AlwaysSearches(const Format& format) { return format.block > 32 || format.name == "iq4_nl"; }
bool HasMinimum(const Format& format) { return format.name.ends_with("_1"); }
size_t HeaderSize(const Format& format) { return HasMinimum(format) ? 4 : 2; }

// Byte j holds element j in its low nibble and element j + 16 in its high one.
int NibbleIndex(int element) { return element % 16 * 2 + element / 16; }

int ReadElement(const Format& format, kernels::Bytes block, int element) {
  const kernels::Bytes codes = block.subspan(HeaderSize(format));
  if (format.bits == 8) return static_cast<int8_t>(codes[element]);
  const uint64_t fifth = format.bits == 5 ? ReadCode(kFifthBit, codes, element) : 0;
  return static_cast<int>(fifth << 4 | ReadCode(kNibble, codes.last(16), NibbleIndex(element)));
}

void WriteElement(const Format& format, kernels::MutableBytes block, int element, int code) {
  const kernels::MutableBytes codes = block.subspan(HeaderSize(format));
  if (format.bits == 8) return WriteCode(format, codes, element, code);
  if (format.bits == 5) WriteCode(kFifthBit, codes, element, code >> 4);
  WriteCode(kNibble, codes.last(16), NibbleIndex(element), code);
}

// Of a block's finite values; all 0 if it has none.
struct Extremes {
  float min = 0;
  float max = 0;
  float first_largest = 0;
};

Extremes FindExtremes(std::span<const float> values) {
  Extremes found;
  bool any = false;
  for (const float x : values) {
    if (!std::isfinite(x)) continue;
    if (!any || x < found.min) found.min = x;
    if (!any || x > found.max) found.max = x;
    if (!any || std::abs(x) > std::abs(found.first_largest)) found.first_largest = x;
    any = true;
  }
  return found;
}

void EncodeBlock(const Format& format, std::span<const float> values, kernels::MutableBytes block,
                 kernels::Report& report) {
  const auto [min, max, first_largest] = FindExtremes(values);
  const auto middle = static_cast<float>(1 << (format.bits - 1));
  const float lowest = format.bits == 8 ? -127 : 0;
  const float highest = format.bits == 8 ? 127 : 2 * middle - 1;
  float d = first_largest / -middle;
  if (format.bits == 8) d = std::abs(first_largest) / 127;
  if (HasMinimum(format)) d = (max - min) / highest;
  const float id = std::isinf(1 / d) ? 0 : 1 / d;
  WriteCode(kHalf, block, 0, kFloat16.Encode(d, /*saturate=*/false));
  if (HasMinimum(format)) WriteCode(kHalf, block, 1, kFloat16.Encode(min, /*saturate=*/false));

  const bool overflows = std::abs(kFloat16.Round(d)) > kFloat16.largest ||
                         (HasMinimum(format) && std::abs(kFloat16.Round(min)) > kFloat16.largest);

  for (int i = 0; i < kBlock; ++i) {
    const float x = values[i];
    float scaled = (HasMinimum(format) ? x - min : x) * id;
    if (std::isnan(scaled)) scaled = 0;
    if (std::isinf(x)) scaled = std::signbit(d) ? -x : x;
    float code = std::trunc(scaled + (HasMinimum(format) ? 0.5f : middle + 0.5f));
    if (format.bits == 8) code = std::round(scaled);
    report.clipped_low += overflows ? x < 0 : code < lowest;
    report.clipped_high += overflows ? x >= 0 : code > highest;
    report.overflow_count += overflows && std::isfinite(x);
    WriteElement(format, block, i, static_cast<int>(std::clamp(code, lowest, highest)));
  }
}

}  // namespace

float DecodeGgml(const Format& format, kernels::Bytes bytes, int64_t index) {
  if (AlwaysSearches(format)) return DecodeSearched(format, bytes, index);
  const int64_t size = ByteCount(format, kBlock);
  const kernels::Bytes block = bytes.subspan(index / kBlock * size, size);
  const auto header = [&](int i) {
    return kFloat16.Decode(static_cast<uint32_t>(ReadCode(kHalf, block, i)));
  };
  const int code = ReadElement(format, block, static_cast<int>(index % kBlock));
  const int zero = format.bits == 8 || HasMinimum(format) ? 0 : 1 << (format.bits - 1);
  float value = header(0) * static_cast<float>(code - zero);
  if (HasMinimum(format)) value += header(1);
  return std::isnan(value) ? NAN : value;
}

void EncodeGgml(const Format& format, std::span<const float> values,
                std::span<const float> importance, kernels::MutableBytes bytes,
                kernels::Report& report) {
  if (AlwaysSearches(format) || !importance.empty()) {
    return EncodeSearched(format, values, importance, bytes, report);
  }
  const int64_t size = ByteCount(format, kBlock);
  for (int64_t block = 0; block < std::ssize(values) / kBlock; ++block) {
    EncodeBlock(format, values.subspan(block * kBlock, kBlock), bytes.subspan(block * size, size),
                report);
  }
}

}  // namespace quantwire::reference
