// The values of random cases.

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <optional>
#include <utility>

#include "kernels/reference/formats.h"
#include "kernels/reference/groups.h"
#include "tests/kernels/cases.h"

namespace quantwire::kernels {
namespace {

using reference::Family;
using reference::Format;

float Nudge(float x, int64_t ulps) {
  return x == 0 ? x
                : std::bit_cast<float>(std::bit_cast<uint32_t>(x) + static_cast<uint32_t>(ulps));
}

float Special(Random& random) {
  const float any = std::bit_cast<float>(static_cast<uint32_t>(random.Bits()));
  const float signaling = std::bit_cast<float>(0x7F800001);
  const float magnitude = random.Pick({0.0f, NAN, signaling, INFINITY, FLT_MAX, FLT_MIN, 1e-45f,
                                       1e-39f, 1e30f, 0x1p31f, 0x1p32f, 0.49999997f, any, any});
  return random.OneIn(2) ? -magnitude : magnitude;
}

// A value half way between two neighbouring codes, in units of the scale.
double Tie(const Format& format, int32_t zero_point, bool beyond_range, Random& random) {
  if (format.family == Family::kInteger) {
    const int64_t margin = beyond_range ? 2 + (format.highest - format.lowest) / 16 : 0;
    const int64_t code = random.Between(format.lowest - margin, format.highest - 1 + margin);
    return static_cast<double>(code - zero_point) + 0.5;
  }
  if (format.family == Family::kGgml) {
    const int64_t middle = int64_t{1} << (format.bits - 1);
    return static_cast<double>(random.Between(1 - middle, middle - 2)) + 0.5;
  }
  if (format.bits == 32 || format.family == Family::kBit) return random.Real(-1, 1);
  const auto code = static_cast<uint64_t>(random.Between(0, (1 << format.bits) - 2));
  const double tie = (double{DecodeFloat(format, code)} + DecodeFloat(format, code + 1)) / 2;
  return std::isfinite(tie) ? tie : 1;
}

// The magnitude that makes a computed scale come out as 1.
double FullScale(const Format& format) {
  if (format.family == Family::kInteger) return static_cast<double>(format.highest);
  if (format.family == Family::kGgml) return format.bits == 8 ? 127 : 1 << (format.bits - 1);
  return format.family == Family::kNf4 || format.family == Family::kBit ? 1
                                                                        : format.minifloat.largest;
}

enum class Style : uint8_t { kTies, kSmooth, kPositive, kConstant, kZero, kTiny, kHuge, kSpecial };

struct GroupPlan {
  Style style = Style::kTies;
  float scale = 1;
  int32_t zero_point = 0;
  bool started = false;
  // Where the steps of a float range begin.
  std::optional<float> min{};
};

std::vector<GroupPlan> PlanGroups(const Parameters& given, int64_t groups, Random& random) {
  const bool degenerate = random.OneIn(3);
  std::vector<GroupPlan> plans(groups);
  for (int64_t i = 0; i < groups; ++i) {
    GroupPlan& plan = plans[i];
    plan.style = static_cast<Style>(random.Between(0, degenerate ? 7 : 1));
    plan.scale = static_cast<float>(std::exp2(random.Real(-12, 4)));
    if (!given.scale.empty()) plan.scale = given.scale[i];
    if (!given.scale.empty() && !given.tensor_scale.empty()) plan.scale /= given.tensor_scale[0];
    if (!given.multiplier.empty()) plan.scale = 1 / given.multiplier[i];
    if (!given.zero_point.empty()) plan.zero_point = given.zero_point[i % given.zero_point.size()];
    if (!given.min.empty()) {
      plan.min = given.min[i];
      plan.scale = (given.max[i] - given.min[i]) / 255;
    }
    plan.started = !given.scale.empty() || !given.multiplier.empty() || !given.min.empty();
  }
  return plans;
}

float NextValue(GroupPlan& plan, const Format& target, bool beyond_range, Random& random) {
  const double full = plan.scale * (target.family == Family::kFloat ? 1 : FullScale(target));
  const bool first = !std::exchange(plan.started, true);
  switch (plan.style) {
    case Style::kTies: {
      if (plan.min) {
        const int64_t step = beyond_range ? random.Between(-9, 264) : random.Between(0, 255);
        return Nudge(*plan.min + static_cast<float>(step) * plan.scale, random.Between(-2, 2));
      }
      if (first) return static_cast<float>(random.OneIn(2) ? full : -full);
      if (random.OneIn(40)) return static_cast<float>(random.OneIn(2) ? full : -full);
      const double scale = target.family == Family::kFloat ? 1 : plan.scale;
      const double tie = Tie(target, plan.zero_point, beyond_range, random);
      return Nudge(static_cast<float>(tie * scale), random.Between(-2, 2));
    }
    case Style::kSmooth:
      return static_cast<float>(full * random.Real(-1, 1) * random.Real(0, 1));
    case Style::kPositive:
      return static_cast<float>(full * random.Real(0.5, 1));
    case Style::kConstant:
      return static_cast<float>(-full);
    case Style::kZero:
      return random.OneIn(2) ? 0.0f : -0.0f;
    case Style::kTiny:
      return static_cast<float>(plan.scale * random.Real(-1e-38, 1e-38));
    case Style::kHuge:
      return static_cast<float>(random.Real(-FLT_MAX, FLT_MAX));
    default:
      return random.Pick({NAN, NAN, INFINITY, -INFINITY});
  }
}

uint64_t FloatCode(const Format& format, float x, Random& random) {
  if (format.bits == 32) return std::bit_cast<uint32_t>(x);
  if (format.bits == 16) return format.minifloat.Encode(x, /*saturate=*/false);
  // On and beside the ties between two float32 values.
  const uint64_t extra = random.Pick<uint64_t>({0, 0, 1 << 28, (1 << 28) + 1, (1 << 28) - 1});
  return std::bit_cast<uint64_t>(double{x}) + (std::isfinite(x) ? extra : 0);
}

void WriteFloats(const Conversion& conversion, MutableBytes bytes, Random& random) {
  const Format& source = reference::FindFormat(conversion.input.source.dtype);
  const Format& target = reference::FindFormat(conversion.target.dtype);
  const std::vector<int64_t> positions = reference::SlicePositions(conversion.input);
  Encoding blocks = conversion.target;
  if (target.family == Family::kGgml) blocks.granularity = {.axis = -1, .block_size = 32};
  const reference::Groups groups =
      reference::FindGroups(reference::SliceShape(conversion.input), blocks);
  std::vector<GroupPlan> plans = PlanGroups(blocks.parameters, groups.count, random);
  // Whole vectors with nothing unusual take other paths than those with one such value, or many.
  const int64_t rarity = random.Pick<int64_t>({INT32_MAX, INT32_MAX, 300, 8});
  const bool beyond_range = random.OneIn(2);
  for (size_t i = 0; i < positions.size(); ++i) {
    const float x = NextValue(plans[groups.of[i]], target, beyond_range, random);
    uint64_t code = FloatCode(source, x, random);
    if (random.OneIn(rarity)) {
      code = random.OneIn(4) ? random.Bits() : FloatCode(source, Special(random), random);
    }
    std::ranges::fill(bytes.subspan(positions[i] * source.bits / 8, source.bits / 8), std::byte{});
    WriteCode(source, bytes, positions[i], code);
  }
}

}  // namespace

float RandomScale(Random& random) {
  const auto power = [&](int low, int high) {
    return std::ldexp(1.0f, static_cast<int>(random.Between(low, high)));
  };
  const auto significand = static_cast<float>(random.Real(1, 2));
  if (!random.OneIn(4)) return significand * power(-12, 4);
  return random.Pick({power(-8, 8), Nudge(power(-8, 8), -1), significand * power(-125, 126),
                      significand * power(-126, -120), significand * power(120, 126), FLT_MAX});
}

std::vector<float> RandomImportance(const std::vector<int64_t>& shape, Random& random) {
  if (reference::ElementCount(shape) == 0) return {};
  const bool experts = shape.size() > 2 && random.OneIn(2);
  std::vector<float> weights(experts ? reference::ElementCount(shape) / shape.end()[-2]
                                     : shape.back());
  const double scale = random.OneIn(4) ? RandomScale(random) : 1;
  const double spread = random.Pick({0, 3, 3, 30});
  const int64_t rarity = random.Pick<int64_t>({INT32_MAX, INT32_MAX, 20, 2});
  const int64_t run = random.Pick({1, 32});
  bool unused = false;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    if (i % run == 0) unused = random.OneIn(rarity);
    const double weight = scale * std::exp2(spread * random.Real(-1, 1));
    weights[i] = unused ? 0 : static_cast<float>(std::min<double>(weight, FLT_MAX));
  }
  return weights;
}

std::vector<std::byte> RandomInput(const Conversion& conversion, Random& random) {
  const Format& source = reference::FindFormat(conversion.input.source.dtype);
  std::vector<std::byte> bytes(TensorByteCount(source, conversion.input.shape));
  uint64_t bits = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    bits = i % 8 == 0 ? random.Bits() : bits >> 8;
    bytes[i] = static_cast<std::byte>(bits);
  }
  if (source.family == Family::kFloat) WriteFloats(conversion, bytes, random);
  if (source.name == "int32") {
    // Accumulators of every magnitude.
    for (int64_t i = 0; i < std::ssize(bytes) / 4; ++i) {
      const int64_t code = DecodeInteger(source, ReadCode(source, bytes, i));
      std::fill_n(bytes.begin() + 4 * i, 4, std::byte{});
      WriteCode(source, bytes, i, code >> random.Between(0, 28));
    }
  }
  return bytes;
}

}  // namespace quantwire::kernels
