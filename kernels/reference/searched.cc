#include "kernels/reference/searched.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <string_view>
#include <vector>

#include "kernels/reference/searches.h"

namespace quantwire::reference {
namespace {

// The numbers of a block. Each is stored less its lowest value.
enum Number : uint8_t { kCode, kA, kB, kD, kDmin };
using Stored = std::map<Number, std::vector<int>>;

// `bits` bits, from bit `shift` up, of `count` numbers from `first` on, in runs of `run` bytes from
// bit `position` of byte `at`.
struct Field {
  Number number;
  int count;
  int at;
  int bits;
  int run = 1;
  int shift = 0;
  int first = 0;
  int position = 0;

  // Where the number's field starts in the block, in bits.
  int Place(int i) const {
    const int per_byte = std::max(8 / bits, 1);
    return 8 * (at + i / (run * per_byte) * run + i % run) + position + i / run % per_byte * bits;
  }
};

struct Type {
  int part;
  int lowest_code;
  int highest_code;
  int lowest_multiplier;
  int highest_multiplier;
  std::vector<Field> fields;

  bool has_min() const { return std::ranges::count(fields, kDmin, &Field::number) != 0; }
};

std::vector<Field> AfterSixBitHeader(std::vector<Field> fields) {
  fields.insert(fields.end(), {{kD, 1, 0, 16},
                               {kDmin, 1, 2, 16},
                               {kA, 4, 4, 6, 4},
                               {kA, 4, 4, 2, 4, 4, 4, 6},
                               {kB, 4, 8, 6, 4},
                               {kB, 4, 8, 2, 4, 4, 4, 6},
                               {kA, 4, 12, 4, 4, 0, 4},
                               {kB, 4, 12, 4, 4, 0, 4, 4}});
  return fields;
}

const Type& FindType(std::string_view name) {
  // clang-format off
  static const std::map<std::string_view, Type> types = {
      {"q2_k", {16, 0, 3, 0, 15,
                {{kA, 16, 0, 4, 16}, {kB, 16, 0, 4, 16, 0, 0, 4}, {kCode, 256, 16, 2, 32},
                 {kD, 1, 80, 16}, {kDmin, 1, 82, 16}}}},
      {"q3_k", {16, -4, 3, -32, 31,
                {{kCode, 256, 0, 1, 32, 2}, {kCode, 256, 32, 2, 32}, {kA, 16, 96, 4, 8},
                 {kA, 16, 104, 2, 4, 4}, {kD, 1, 108, 16}}}},
      {"q4_k", {32, 0, 15, 0, 63, AfterSixBitHeader({{kCode, 256, 16, 4, 32}})}},
      {"q5_k", {32, 0, 31, 0, 63,
                AfterSixBitHeader({{kCode, 256, 16, 1, 32, 4}, {kCode, 256, 48, 4, 32}})}},
      {"q6_k", {16, -32, 31, -128, 127,
                {{kCode, 256, 0, 4, 64}, {kCode, 256, 128, 2, 32, 4}, {kA, 16, 192, 8},
                 {kD, 1, 208, 16}}}},
      {"iq4_xs", {32, 0, 15, -32, 31,
                  {{kD, 1, 0, 16}, {kA, 8, 2, 2, 1, 4}, {kA, 8, 4, 4}, {kCode, 256, 8, 4, 16}}}},
      {"iq4_nl", {32, 0, 15, 1, 1, {{kD, 1, 0, 16}, {kCode, 32, 2, 4, 16}}}},
      {"q4_0", {32, -8, 7, 1, 1, {{kD, 1, 0, 16}, {kCode, 32, 2, 4, 16}}}},
      {"q5_0", {32, -16, 15, 1, 1,
                {{kD, 1, 0, 16}, {kCode, 32, 2, 1, 1, 4}, {kCode, 32, 6, 4, 16}}}},
      {"q4_1", {32, 0, 15, 1, 1,
                {{kD, 1, 0, 16}, {kDmin, 1, 2, 16}, {kCode, 32, 4, 4, 16}}}},
      {"q5_1", {32, 0, 31, 1, 1,
                {{kD, 1, 0, 16}, {kDmin, 1, 2, 16}, {kCode, 32, 4, 1, 1, 4}, {kCode, 32, 8, 4, 16}}}},
  };
  // clang-format on
  return types.at(name);
}

int Read(const Type& type, kernels::Bytes block, Number number, int index) {
  int value = 0;
  for (const Field& field : type.fields) {
    const int i = index - field.first;
    if (field.number != number || i < 0 || i >= field.count) continue;
    for (int bit = 0; bit < field.bits; ++bit) {
      const int place = field.Place(i) + bit;
      value |= (std::to_integer<int>(block[place / 8]) >> place % 8 & 1) << (field.shift + bit);
    }
  }
  return value;
}

void Write(const Type& type, const Stored& stored, kernels::MutableBytes block) {
  for (const Field& field : type.fields) {
    for (int i = 0; i < field.count; ++i) {
      const int value = stored.at(field.number)[field.first + i] >> field.shift;
      for (int bit = 0; bit < field.bits; ++bit) {
        const int place = field.Place(i) + bit;
        block[place / 8] |= static_cast<std::byte>((value >> bit & 1) << place % 8);
      }
    }
  }
}

int ToHalf(float x) {
  return std::isnan(x) ? 0xFE00 : static_cast<int>(kFloat16.Encode(x, /*saturate=*/false));
}
float RoundToHalf(float x) { return kFloat16.Decode(ToHalf(x)); }
float InverseOrZero(float x) { return x == 0 ? 0 : 1 / x; }

float Energy(Values x) {
  float sum = 0;
  for (const float value : x) sum += value * value;
  return sum;
}

float Sigma(std::string_view name, Values block, float row_sigma) {
  if (name == "q2_k") return Energy(block) / 256;
  if (name.ends_with("_k")) return 2 * Energy(block) / 256;
  if (name == "iq4_xs") return Energy(block) / 128;
  return name == "iq4_nl" ? Energy(block) / 16 : row_sigma;
}

std::vector<float> Weights(std::string_view name, Values x, Values importance, float sigma) {
  const float rms = std::sqrt(Energy(x) / 32);
  std::vector<float> w(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    if (!importance.empty()) {
      w[i] = name == "q6_k" ? importance[i] : importance[i] * std::sqrt(sigma + x[i] * x[i]);
    } else if (name == "q4_k" || name == "q5_k") {
      w[i] = rms + std::abs(x[i]);
    } else {
      w[i] = name == "q2_k" ? std::abs(x[i]) : x[i] * x[i];
    }
  }
  return w;
}

Fit SearchPart(std::string_view name, const Type& type, Values x, Values w, bool weighted) {
  if (name.starts_with("iq4")) return LevelSweep(x, w);
  if (name == "q3_k" && !weighted) return Descent(x, w, 4);
  if (!type.has_min()) return Sweep(x, w, -type.lowest_code);
  Trials trials{-0.5f, 0.1f, 16, name == "q2_k"};
  if (name == "q4_k") trials = {-1, 0.1f, 21};
  return LineFit(x, w, type.highest_code, weighted ? Trials{-0.9f, 0.05f, 37} : trials);
}

// The parts' scales as `d` and `a`, or their negated minimums as `dmin` and `b`. `w` is empty
// without importance.
Fit Factor(std::string_view name, const Type& type, Values s, Values w) {
  const int low = type.lowest_multiplier;
  const int high = type.highest_multiplier;
  if (!w.empty() && type.has_min()) return Ladder(s, w, high);
  Fit fit;
  float t = 0;
  const float peak = Peak(s);
  if (type.has_min()) {
    const float largest = std::max(0.0f, std::ranges::max(s));
    fit.scale = largest / static_cast<float>(high);
    if (largest > 0) t = static_cast<float>(high) / largest;
    for (const float scale : s) fit.codes.push_back(RoundWrapping(t * scale) & 255);
    return fit;
  }
  if (name == "iq4_xs") {
    fit.scale = -peak / 32;
    t = InverseOrZero(fit.scale);
  } else if (name == "q3_k" && !w.empty()) {
    fit = Sweep(s, w, 32);
  } else if (name == "q3_k" && peak == 0) {
    fit.codes.assign(s.size(), -32);
  } else if (name == "q3_k" || std::abs(peak) >= kNegligible) {
    t = static_cast<float>(low) / peak;
    fit.scale = 1 / t;
  }
  for (size_t j = fit.codes.size(); j < s.size(); ++j) fit.codes.push_back(RoundWrapping(t * s[j]));
  for (int& code : fit.codes) code = std::clamp(code, low, high);
  return fit;
}

// Makes multipliers of up to 255 fit their fields.
void FoldExcess(std::string_view name, bool weighted, std::vector<int>& a, std::vector<int>& b) {
  if (name == "q2_k") {
    for (size_t j = 0; j < a.size(); ++j) {
      b[j] = (b[j] | a[j] >> 4) & 15;
      a[j] &= 15;
    }
    return;
  }
  for (std::vector<int>* numbers : {&a, &b}) {
    std::vector<int>& n = *numbers;
    for (int& number : n) number = name == "q5_k" || !weighted ? std::min(number, 63) : number;
    for (size_t j = 0; j < 4; ++j) {
      n[j + 4] = (n[j + 4] | n[j] >> 6 << 4) & 63;
      n[j] &= 63;
    }
  }
}

// A code of the IQ4 types, or one past either end for a value that counts as clipped.
int LevelCode(float v) {
  if (v < -138.5f) return -1;
  return v > 125 ? 16 : NearestLevel(v);
}

// A block before its codes are clamped.
struct Block {
  Fit d{};
  Fit dmin{};
  std::vector<float> steps{};
  std::vector<int> codes{};
  bool overflowed = false;
};

Block SearchBlock(std::string_view name, Values x, Values importance, float row_sigma) {
  const Type& type = FindType(name);
  const bool weighted = !importance.empty();
  const float sigma = Sigma(name, x, row_sigma);
  Block block;
  std::vector<Fit> parts;
  std::vector<float> scales;
  std::vector<float> depths;
  std::vector<float> part_weights;
  for (int first = 0; first < std::ssize(x); first += type.part) {
    const Values part = x.subspan(first, type.part);
    const std::vector<float> w =
        Weights(name, part, weighted ? importance.subspan(first, type.part) : importance, sigma);
    const Fit& fit = parts.emplace_back(SearchPart(name, type, part, w, weighted));
    scales.push_back(fit.scale);
    depths.push_back(-fit.min);
    block.overflowed |= fit.overflowed;
    if (!weighted) continue;
    part_weights.push_back(0);
    for (const float weight : w) part_weights.back() += weight;
  }

  if (x.size() == 32) {
    block.d = {.scale = scales[0], .codes = {1}};
    block.dmin = {.scale = parts[0].min};
  } else {
    block.d = Factor(name, type, scales, part_weights);
    if (type.has_min()) {
      block.dmin = Factor(name, type, depths, part_weights);
      FoldExcess(name, weighted, block.d.codes, block.dmin.codes);
    }
  }
  const bool levels = name.starts_with("iq4");
  const bool blank = name == "q6_k" && std::abs(Peak(scales)) < kNegligible;
  const float d = levels ? block.d.scale : RoundToHalf(block.d.scale);
  const float dmin = RoundToHalf(block.dmin.scale);
  block.overflowed |= block.d.overflowed || block.dmin.overflowed ||
                      !std::isfinite(RoundToHalf(d)) || !std::isfinite(dmin);

  for (int i = 0; i < std::ssize(x); ++i) {
    const int j = i / type.part;
    const float step = d * static_cast<float>(block.d.codes[j]);
    block.steps.push_back(step);
    if (levels) {
      block.codes.push_back(LevelCode(InverseOrZero(step) * x[i]));
    } else if (x.size() == 32) {
      block.codes.push_back(parts[j].codes[i]);
    } else if (step == 0) {
      const int kept = blank ? type.lowest_code : parts[j].codes[i % type.part];
      block.codes.push_back(std::clamp(kept, type.lowest_code, type.highest_code));
    } else {
      const float shift = type.has_min() ? dmin * static_cast<float>(block.dmin.codes[j]) : 0;
      block.codes.push_back(RoundWrapping((x[i] + shift) / step));
    }
  }
  return block;
}

void StoreBlock(std::string_view name, const Block& block, Values original,
                kernels::MutableBytes bytes, kernels::Report& report) {
  const Type& type = FindType(name);
  Stored stored = {
      {kB, block.dmin.codes}, {kD, {ToHalf(block.d.scale)}}, {kDmin, {ToHalf(block.dmin.scale)}}};
  for (const int a : block.d.codes) {
    stored[kA].push_back(name == "q6_k" ? a & 255 : a - type.lowest_multiplier);
  }
  for (int i = 0; i < std::ssize(original); ++i) {
    const float x = original[i];
    int code = block.codes[i];
    if (std::isinf(x)) {
      code = (x < 0) == (block.steps[i] < 0) ? type.highest_code + 1 : type.lowest_code - 1;
    }
    report.overflow_count += block.overflowed && std::isfinite(x);
    if (!std::isnan(x)) {
      report.clipped_low += block.overflowed ? x < 0 : code < type.lowest_code;
      report.clipped_high += block.overflowed ? x >= 0 : code > type.highest_code;
    }
    stored[kCode].push_back(std::clamp(code, type.lowest_code, type.highest_code) -
                            type.lowest_code);
  }
  Write(type, stored, bytes);
}

}  // namespace

float DecodeSearched(const Format& format, kernels::Bytes bytes, int64_t index) {
  const Type& type = FindType(format.name);
  const kernels::Bytes block =
      bytes.subspan(index / format.block * format.block_bytes, format.block_bytes);
  const auto i = static_cast<int>(index % format.block);
  const auto half = [&](Number number) { return kFloat16.Decode(Read(type, block, number, 0)); };

  const int stored = Read(type, block, kA, i / type.part);
  const int a =
      format.name == "q6_k" ? static_cast<int8_t>(stored) : stored + type.lowest_multiplier;
  const int code = Read(type, block, kCode, i) + type.lowest_code;
  const float q = format.name.starts_with("iq4") ? kIq4Levels[code] : static_cast<float>(code);
  float value = half(kD) * static_cast<float>(a) * q;
  if (type.has_min()) {
    value -= half(kDmin) * static_cast<float>(Read(type, block, kB, i / type.part));
  }
  return std::isnan(value) ? NAN : value;
}

void EncodeSearched(const Format& format, Values row, Values importance,
                    kernels::MutableBytes bytes, kernels::Report& report) {
  std::vector<float> finite;
  for (const float x : row) finite.push_back(std::isfinite(x) ? x : 0);
  const float row_sigma = Energy(finite) / static_cast<float>(row.size());
  for (size_t first = 0; first < row.size(); first += format.block) {
    const auto cut = [&](Values all) {
      return all.empty() ? all : all.subspan(first, format.block);
    };
    StoreBlock(
        format.name, SearchBlock(format.name, cut(finite), cut(importance), row_sigma), cut(row),
        bytes.subspan(first / format.block * format.block_bytes, format.block_bytes), report);
  }
}

}  // namespace quantwire::reference
