#include "kernels/plan/normalization.h"

#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <string>

#include "kernels/engine/errors.h"

namespace quantwire::kernels {
namespace {

// Channels that come round within this many elements are written out for each element, over at
// least as many, so that the loops have long runs.
constexpr int64_t kPatternLength = 2048;

int64_t Product(std::span<const int64_t> lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), int64_t{1}, std::multiplies());
}

absl::Status CheckChannelCount(const char* name, int64_t count, int64_t axis,
                               const std::vector<int64_t>& shape, const Limits& limits) {
  const int64_t channels = shape.empty() ? 1 : shape[axis];
  if (count > 1 && count != channels) {
    const bool one_axis_fits = std::ranges::count(shape, count) == 1;
    return Invalid(name, " has ", count, " values, but ",
                   shape.empty() ? "a scalar needs 1"
                                 : absl::StrCat("channel_axis ", axis, " of shape ", Show(shape),
                                                " needs ", channels, ", or 1 for all"),
                   one_axis_fits ? absl::StrCat("; if the channels are on axis ",
                                                std::ranges::find(shape, count) - shape.begin(),
                                                ", give that as channel_axis")
                                 : "");
  }
  if (count <= limits.max_parameters) return absl::OkStatus();
  return LimitError(
      "max_parameters",
      absl::StrCat(name, " has ", count, " values, but max_parameters is ", limits.max_parameters));
}

absl::Status CheckChannelValues(const char* name, const std::vector<float>& values, bool divides) {
  const auto fault = std::ranges::find_if(
      values, [&](float value) { return !std::isfinite(value) || (divides && value == 0); });
  if (fault == values.end()) return absl::OkStatus();
  return Invalid(name, values.size() > 1 ? absl::StrCat("[", fault - values.begin(), "]") : "",
                 " is ", *fault, ", but must be finite", divides ? " and not zero" : "");
}

// Each channel's value `run` times, over and over until there are `length`.
std::vector<float> WriteOut(const std::vector<float>& values, float otherwise, int64_t run,
                            int64_t length) {
  std::vector<float> pattern(length, values.empty() ? otherwise : values[0]);
  if (values.size() <= 1) return pattern;
  for (auto next = pattern.begin(); next != pattern.end();) {
    for (const float value : values) next = std::fill_n(next, run, value);
  }
  return pattern;
}

absl::Status PlanChannels(const Normalization& given, const std::vector<int64_t>& shape,
                          const Limits& limits, NormalizationPlan& plan) {
  const int64_t rank = std::ssize(shape);
  int64_t axis = given.channel_axis.value_or(-1);
  if (given.channel_axis && (axis < -rank || axis >= rank)) {
    return Invalid("channel_axis is ", axis, ", but shape ", Show(shape),
                   rank == 0 ? " has no axes" : absl::StrCat(" allows ", -rank, " to ", rank - 1));
  }
  if (axis < 0) axis += rank;
  RETURN_IF_ERROR(CheckChannelCount("mean", std::ssize(given.mean), axis, shape, limits));
  RETURN_IF_ERROR(CheckChannelCount("std", std::ssize(given.std), axis, shape, limits));
  RETURN_IF_ERROR(CheckChannelValues("mean", given.mean, /*divides=*/false));
  RETURN_IF_ERROR(CheckChannelValues("std", given.std, /*divides=*/true));

  const int64_t channels = std::max(std::ssize(given.mean), std::ssize(given.std));
  const int64_t elements = Product(shape);
  const int64_t run =
      channels == 1 || elements == 0 ? elements : Product(std::span(shape).subspan(axis + 1));
  const int64_t period = channels * run;
  const bool written_out = channels > 1 && period > 0 && period <= kPatternLength;
  const int64_t length =
      written_out ? std::min(elements, (kPatternLength + period - 1) / period * period) : channels;
  plan.mean = WriteOut(given.mean, 0, written_out ? run : 1, length);
  plan.std = WriteOut(given.std, 1, written_out ? run : 1, length);
  plan.run = written_out ? 1 : run;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NormalizationPlan> PlanNormalization(const Normalization& given,
                                                    const std::vector<int64_t>& shape, int64_t unit,
                                                    const Limits& limits) {
  const bool has_channels = !given.mean.empty() || !given.std.empty();
  NormalizationPlan plan{.active = has_channels || given.unit_length};
  if (has_channels) {
    RETURN_IF_ERROR(PlanChannels(given, shape, limits, plan));
  } else if (given.channel_axis) {
    return Invalid("channel_axis is given, but there is no mean or std");
  }
  if (!given.unit_length) return plan;
  if (shape.empty() || shape.back() > kMaxVectorLength) {
    return Invalid("unit_length needs vectors of up to ", kMaxVectorLength,
                   " values along the last axis, but the shape is ", Show(shape));
  }
  plan.reach = {shape.back(), unit, Product(shape)};
  return plan;
}

}  // namespace quantwire::kernels
