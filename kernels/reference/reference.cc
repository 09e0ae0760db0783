#include "kernels/reference/reference.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <map>
#include <span>
#include <string>

#include "kernels/reference/embeddings.h"
#include "kernels/reference/formats.h"
#include "kernels/reference/ggml.h"
#include "kernels/reference/groups.h"
#include "kernels/reference/normalization.h"
#include "kernels/reference/rounding.h"
#include "kernels/reference/scales.h"

namespace quantwire::reference {
namespace {

// An encoding, with its profile named, and the parameters of each of a tensor's elements.
class Side {
 public:
  Side(const Shape& shape, const kernels::Encoding& encoding)
      : format(FindFormat(encoding.dtype)),
        shape(shape),
        encoding(encoding),
        groups(FindGroups(shape, encoding)) {}

  Group GroupAt(int64_t position) const {
    const kernels::Parameters& given = encoding.parameters;
    const auto pick = [&](const auto& array) {
      return array[array.size() == 1 ? 0 : groups.of[position]];
    };
    Group group;
    if (!given.scale.empty()) {
      group.scale = pick(given.scale);
      if (format.family == Family::kNvfp4) {
        group.scale /= given.tensor_scale[0];
      } else if (format.family != Family::kMx) {
        group.scale = NarrowScale(group.scale, encoding);
      }
      group.multiplier = 1 / group.scale;
    } else if (!given.multiplier.empty()) {
      group.multiplier = pick(given.multiplier);
      group.scale = 1 / group.multiplier;
    }
    if (!given.zero_point.empty()) group.zero_point = pick(given.zero_point);
    if (!given.offset.empty()) group.offset = pick(given.offset);
    if (!given.min.empty()) group.min = pick(given.min);
    if (!given.max.empty()) group.max = pick(given.max);
    return group;
  }

  // Where the code of the element at `position` lies.
  int64_t Index(int64_t position) const {
    return format.family == Family::kBit ? BitIndex(profile(), shape, position) : position;
  }

  const std::string& profile() const { return encoding.profile; }
  bool has_scale() const {
    return !encoding.parameters.scale.empty() || !encoding.parameters.multiplier.empty();
  }
  bool has_range() const { return !encoding.parameters.min.empty(); }
  int64_t count() const { return std::ssize(groups.of); }

  const Format& format;
  Shape shape;
  kernels::Encoding encoding;
  Groups groups;
};

int64_t CodeAt(const Side& side, kernels::Bytes bytes, int64_t position) {
  return DecodeInteger(side.format, ReadCode(side.format, bytes, position));
}

float ValueAt(const Side& side, kernels::Bytes bytes, int64_t position, bool fused) {
  const Format& format = side.format;
  if (format.family == Family::kGgml) return DecodeGgml(format, bytes, position);
  const Group group = side.GroupAt(position);
  float value = 0;
  if (format.family != Family::kInteger) {
    value = DecodeFloat(format, ReadCode(format, bytes, side.Index(position)));
    if (side.has_scale()) value *= group.scale;
  } else if (side.has_range()) {
    value = MiddleOfStep(side.profile(), CodeAt(side, bytes, position) - format.lowest, group);
  } else if (fused) {
    value = std::fma(static_cast<float>(CodeAt(side, bytes, position)), group.scale,
                     static_cast<float>(-group.zero_point) * group.scale);
  } else {
    value = static_cast<float>(CodeAt(side, bytes, position) - group.zero_point) * group.scale;
  }
  return group.offset ? value + *group.offset : value;
}

std::vector<float> Values(const Side& side, kernels::Bytes bytes,
                          const std::vector<int64_t>& positions) {
  std::vector<float> values;
  values.reserve(positions.size());
  const size_t fused = side.profile() == "one-neon" ? positions.size() / 8 * 8 : 0;
  for (const int64_t position : positions) {
    values.push_back(ValueAt(side, bytes, position, values.size() < fused));
  }
  return values;
}

kernels::Statistics FiniteRanges(const std::vector<float>& values, const Groups& groups) {
  kernels::Statistics ranges{.min = std::vector<float>(groups.count, INFINITY),
                             .max = std::vector<float>(groups.count, -INFINITY)};
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    const int64_t group = groups.of[i];
    const float x = values[i] == 0 ? 0 : values[i];
    ranges.min[group] = std::min(ranges.min[group], x);
    ranges.max[group] = std::max(ranges.max[group], x);
  }
  return ranges;
}

void AddHistogram(const std::vector<float>& values, const Groups& groups,
                  kernels::Statistics& statistics) {
  std::map<int64_t, int64_t> counts;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    ++counts[groups.of[i] * 65536 + std::bit_cast<uint32_t>(values[i]) / 65536];
  }
  for (const auto& [bin, count] : counts) {
    statistics.bins.push_back(bin);
    statistics.bin_counts.push_back(count);
  }
}

double ClampAndCount(double value, double low, double high, kernels::Report& report) {
  report.clipped_low += value < low;
  report.clipped_high += value > high;
  return std::clamp(value, low, high);
}

Range TargetRange(const Side& target) {
  Range range = CodeRange(target.format, target.profile());
  if (const auto& clamp = target.encoding.clamp) {
    range = {std::max<int64_t>(range.low, clamp->low), std::min<int64_t>(range.high, clamp->high)};
  }
  return range;
}

int64_t ClampCode(double code, const Side& target, kernels::Report& report) {
  const auto [low, high] = TargetRange(target);
  return static_cast<int64_t>(
      ClampAndCount(code, static_cast<double>(low), static_cast<double>(high), report));
}

uint32_t EncodeNf4(float x, float amax, bool in_short_block, kernels::Report& report) {
  if (std::isnan(x)) return NearestNf4(0);
  amax = std::max(amax, 1e-38f);
  const float scaled = in_short_block ? x / amax : x * (1 / amax);
  // Clipped values lie further outside the end levels than their midpoints lie inside.
  ClampAndCount(scaled, -2 - Nf4Midpoint(0), 2 - Nf4Midpoint(14), report);
  return NearestNf4(scaled);
}

uint32_t EncodeScaledFloat(float x, float scale, const Side& target, kernels::Report& report) {
  const Minifloat& minifloat = target.format.minifloat;
  const bool ocp = target.format.family == Family::kMx && target.profile() != "compressed-tensors";
  if (ocp) scale = std::max(scale, FLT_MIN);
  float scaled =
      target.format.family == Family::kNvfp4 ? x / scale : Divide(x, scale, target.encoding);
  if (!ocp && minifloat.bits() == 4 && scaled == 0) scaled = 0;
  ClampAndCount(minifloat.Round(scaled), -minifloat.largest, minifloat.largest, report);
  return minifloat.Encode(scaled, target.encoding.saturate.value_or(true));
}

uint64_t Encode(float x, const Side& target, int64_t position, kernels::Report& report) {
  const Format& format = target.format;
  if (format.name == "float32") return std::bit_cast<uint32_t>(x) | (std::isnan(x) ? kQuietNan : 0);
  if (format.family == Family::kFloat) return format.minifloat.Encode(x, /*saturate=*/false);
  if (format.family == Family::kBit) return x > 0 ? 1 : 0;
  const Group group = target.GroupAt(position);
  if (target.has_range()) {
    ClampAndCount(x, group.min, group.max, report);
    return format.lowest + StepOf(target.profile(), x, group);
  }
  if (format.family == Family::kNf4) {
    return EncodeNf4(x, group.scale, position >= target.count() / 64 * 64, report);
  }
  if (group.offset) x -= *group.offset;
  if (format.family != Family::kInteger) return EncodeScaledFloat(x, group.scale, target, report);
  if (std::isnan(x)) return NanCode(target.profile(), group, TargetRange(target));
  return ClampCode(Quantize(x, group, target.encoding), target, report);
}

int64_t Recode(int64_t code, const Group& from, const Side& target, int64_t position,
               kernels::Report& report) {
  const Group to = target.GroupAt(position);
  const bool same = from.scale == to.scale && from.zero_point == to.zero_point;
  if (same && target.profile() == "mindspore") return code;
  return ClampCode(Requantize(target.profile(), code, from, to), target, report);
}

// Whether a code is infinite before any scale or narrowing to float32.
bool IsInfiniteCode(const Side& side, kernels::Bytes bytes, int64_t position) {
  const Format& format = side.format;
  if (format.family == Family::kInteger || format.family == Family::kBit) return false;
  if (format.family == Family::kGgml) return std::isinf(DecodeGgml(format, bytes, position));
  const uint64_t code = ReadCode(format, bytes, position);
  if (format.name == "float64") return std::isinf(std::bit_cast<double>(code));
  return std::isinf(DecodeFloat(format, code));
}

kernels::ErrorReport MeasureError(const std::vector<float>& values, const Side& target,
                                  kernels::Bytes result) {
  kernels::ErrorReport error;
  double signal = 0;
  double noise = 0;
  double count = 0;
  for (int64_t i = 0; i < target.count(); ++i) {
    const double before = values[i];
    const double after = ValueAt(target, result, i, /*fused=*/false);
    if (!std::isfinite(before) || !std::isfinite(after)) continue;
    error.max_error = std::max(error.max_error, std::abs(after - before));
    signal += before * before;
    noise += (after - before) * (after - before);
    ++count;
  }
  error.mse = count == 0 ? 0 : noise / count;
  error.sqnr = noise == 0 ? HUGE_VAL : 10 * std::log10(signal / noise);
  return error;
}

// A float target lends its profile to a source that has none.
kernels::Encoding SourceWithDefaults(kernels::Encoding source, const kernels::Encoding& target) {
  if (source.profile.empty() && FindFormat(target.dtype).family == Family::kFloat) {
    source.profile = target.profile;
  }
  if (source.profile.empty()) source.profile = "onnx";
  return source;
}

kernels::Encoding TargetWithDefaults(const kernels::Conversion& conversion) {
  const kernels::Encoding& source = conversion.input.source;
  kernels::Encoding target = conversion.target;
  const Family family = FindFormat(target.dtype).family;
  if (target.profile.empty() && family == Family::kInteger) target.profile = source.profile;
  if (target.profile.empty()) target.profile = "onnx";
  if (family == Family::kMx || family == Family::kNvfp4) target.scale_dtype.clear();
  if (target.profile == "compressed-tensors" && target.scale_dtype.empty() &&
      !Normalizes(conversion.input.normalization) &&
      (source.dtype == "float16" || source.dtype == "bfloat16")) {
    target.scale_dtype = source.dtype;
  }
  return target;
}

bool LacksParameters(const Side& target) {
  const Family family = target.format.family;
  return family != Family::kFloat && family != Family::kGgml && family != Family::kBit &&
         !target.has_scale() && !target.has_range();
}

bool SkipsTheFloat(const Side& source, const Side& target) {
  const auto plain_integers = [](const Side& side) {
    return side.format.family == Family::kInteger && side.has_scale() &&
           side.encoding.parameters.offset.empty();
  };
  return plain_integers(source) && plain_integers(target) && RequantizesDirectly(target.profile());
}

kernels::Parameters Compute(const std::vector<float>& values, const Side& target) {
  kernels::Parameters computed =
      ComputeParameters(FiniteRanges(values, target.groups), target.encoding);
  if (target.format.family == Family::kNf4 && target.count() % 64 != 0) {
    computed.scale.back() = std::max(computed.scale.back(), 1e-38f);
  }
  return computed;
}

// The rows are shared equally among the experts that `importance` has weights for.
void EncodeGgmlRows(const Side& target, std::span<const float> values,
                    std::span<const float> importance, Outcome& outcome) {
  if (values.empty()) return;
  const int64_t columns = target.shape.back();
  const int64_t rows = target.count() / columns;
  const int64_t experts = std::ssize(importance) / columns;
  const int64_t size = ByteCount(target.format, columns);
  for (int64_t row = 0; row < rows; ++row) {
    EncodeGgml(
        target.format, values.subspan(row * columns, columns),
        experts == 0 ? importance : importance.subspan(row * experts / rows * columns, columns),
        std::span(outcome.bytes).subspan(row * size, size), outcome.report);
  }
}

}  // namespace

Outcome Convert(const kernels::Conversion& conversion, kernels::Bytes input) {
  const kernels::Input& tensor = conversion.input;
  Outcome outcome;
  outcome.shape = SliceShape(tensor);
  const Side source(tensor.shape, SourceWithDefaults(tensor.source, conversion.target));
  Side target(outcome.shape, TargetWithDefaults(conversion));
  const Family family = target.format.family;
  const std::vector<int64_t> positions = SlicePositions(tensor);
  const std::vector<float> values =
      Normalize(Values(source, input, positions), outcome.shape, tensor.normalization);

  if (!conversion.cast && LacksParameters(target)) {
    kernels::Parameters all = outcome.computed = Compute(values, target);
    if (all.tensor_scale.empty()) all.tensor_scale = target.encoding.parameters.tensor_scale;
    target.encoding.parameters = all;
  }

  kernels::Report& report = outcome.report;
  report.count = target.count();
  report.nan_count = std::ranges::count_if(values, [](float x) { return std::isnan(x); });
  outcome.bytes.resize(TensorByteCount(target.format, outcome.shape));
  if (family == Family::kGgml) {
    EncodeGgmlRows(target, values, conversion.importance, outcome);
  } else {
    const bool direct = SkipsTheFloat(source, target) && !Normalizes(tensor.normalization);
    for (int64_t i = 0; i < report.count; ++i) {
      const int64_t from = positions[i];
      WriteCode(target.format, outcome.bytes, target.Index(i),
                direct
                    ? Recode(CodeAt(source, input, from), source.GroupAt(from), target, i, report)
                    : Encode(values[i], target, i, report));
      report.overflow_count +=
          IsInfiniteCode(target, outcome.bytes, i) && !IsInfiniteCode(source, input, from);
    }
  }
  if (family == Family::kNf4 && report.count % 2 != 0) {
    WriteCode(target.format, outcome.bytes, report.count, NearestNf4(0));
  }
  if (conversion.measure_error) report.error = MeasureError(values, target, outcome.bytes);
  return outcome;
}

Observed Observe(const kernels::Observation& observation, kernels::Bytes input) {
  const kernels::Input& tensor = observation.input;
  const kernels::Encoding floats{.dtype = "float32", .granularity = observation.granularity};
  const Side source(tensor.shape, SourceWithDefaults(tensor.source, floats));
  const std::vector<float> values = Normalize(Values(source, input, SlicePositions(tensor)),
                                              SliceShape(tensor), tensor.normalization);
  const Groups groups = FindGroups(SliceShape(tensor), floats);
  kernels::Statistics statistics = FiniteRanges(values, groups);
  if (!observation.range_only) AddHistogram(values, groups, statistics);
  return {.statistics = statistics,
          .count = std::ssize(values),
          .nan_count = std::ranges::count_if(values, [](float x) { return std::isnan(x); }),
          .infinite_count = std::ranges::count_if(values, [](float x) { return std::isinf(x); })};
}

}  // namespace quantwire::reference
