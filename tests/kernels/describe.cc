#include "tests/kernels/describe.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/reference/formats.h"
#include "kernels/reference/groups.h"

namespace quantwire::kernels {
namespace {

template <class T>
std::string Field(const char* name, const std::vector<T>& values) {
  std::string text;
  for (size_t i = 0; i < std::min<size_t>(values.size(), 8); ++i) {
    absl::StrAppendFormat(&text, "%s%.9g", i == 0 ? "" : " ", static_cast<double>(values[i]));
  }
  if (values.size() > 8) absl::StrAppend(&text, " ... of ", values.size());
  return values.empty() ? "" : absl::StrCat(" ", name, "=[", text, "]");
}

template <class T>
std::string Field(const char* name, const std::optional<T>& value) {
  return value ? absl::StrCat(" ", name, "=", *value) : "";
}

std::string Describe(const Encoding& e) {
  return absl::StrCat(
      e.dtype, e.profile.empty() ? "" : " profile=", e.profile, Field("axis", e.granularity.axis),
      Field("block_size", e.granularity.block_size),
      Field("block_shape", e.granularity.block_shape), Field("scale", e.parameters.scale),
      Field("multiplier", e.parameters.multiplier), Field("zero_point", e.parameters.zero_point),
      Field("offset", e.parameters.offset), Field("min", e.parameters.min),
      Field("max", e.parameters.max), Field("tensor_scale", e.parameters.tensor_scale),
      e.clamp ? Field("clamp", std::vector{e.clamp->low, e.clamp->high}) : "",
      Field("symmetric", e.symmetric), Field("saturate", e.saturate),
      e.scale_dtype.empty() ? "" : " scale_dtype=", e.scale_dtype);
}

template <class T>
std::string Differ(const char* name, const std::vector<T>& expected, const std::vector<T>& actual) {
  if (expected.size() != actual.size()) {
    return absl::StrFormat("%s has %d values, not %d; ", name, actual.size(), expected.size());
  }
  const auto same = [](T a, T b) { return a == b && std::signbit(a) == std::signbit(b); };
  const auto [wanted, found] = std::ranges::mismatch(expected, actual, same);
  if (wanted == expected.end()) return "";
  return absl::StrFormat("%s[%d] is %.9g, not %.9g; ", name, wanted - expected.begin(),
                         static_cast<double>(*found), static_cast<double>(*wanted));
}

std::string Differ(const char* name, int64_t expected, int64_t actual) {
  return expected == actual ? "" : absl::StrFormat("%s is %d, not %d; ", name, actual, expected);
}

// For sums, which are taken in another order.
std::string DifferMuch(const char* name, double expected, double actual, double tolerance) {
  if (expected == actual || std::abs(expected - actual) <= tolerance) return "";
  return absl::StrFormat("%s is %.9g, not %.9g; ", name, actual, expected);
}

std::string DifferentByte(const Conversion& conversion, Bytes input, Bytes expected, Bytes actual) {
  const int64_t at = std::ranges::mismatch(expected, actual).in1 - expected.begin();
  if (expected.size() != actual.size()) {
    return Differ("the length", std::ssize(expected), std::ssize(actual));
  }
  const reference::Format& from = reference::FindFormat(conversion.input.source.dtype);
  const reference::Format& to = reference::FindFormat(conversion.target.dtype);
  std::string text = absl::StrFormat("byte %d is %02x, not %02x", at, static_cast<int>(actual[at]),
                                     static_cast<int>(expected[at]));
  const auto in_order = [](const reference::Format& format) {
    return format.family != reference::Family::kGgml && format.family != reference::Family::kBit;
  };
  if (in_order(from) && in_order(to)) {
    int64_t element = at * 8 / to.bits;
    const int64_t last = reference::ElementCount(reference::SliceShape(conversion.input)) - 1;
    while (element < last && ReadCode(to, actual, element) == ReadCode(to, expected, element)) {
      ++element;
    }
    const int64_t position = reference::SlicePositions(conversion.input)[element];
    absl::StrAppendFormat(&text, " (element %d, from code %#x, is %#x, not %#x)", element,
                          ReadCode(from, input, position), ReadCode(to, actual, element),
                          ReadCode(to, expected, element));
  }
  return text + "; ";
}

}  // namespace

std::string Describe(const Conversion& conversion) {
  const Input& input = conversion.input;
  const Normalization& normalization = input.normalization;
  return absl::StrCat(
      Describe(input.source), Field("shape", input.shape), Field("begin", input.begin),
      Field("size", input.size), Field("mean", normalization.mean), Field("std", normalization.std),
      Field("channel_axis", normalization.channel_axis),
      normalization.unit_length ? " unit_length" : "", conversion.cast ? " cast to " : " to ",
      Describe(conversion.target), Field("importance", conversion.importance));
}

std::string Describe(const Engine& engine, const Feeding& feeding) {
  const auto size = [](int64_t n) { return n == Feeding::kWhole ? "any" : absl::StrCat(n); };
  return absl::StrCat(std::string(engine.isa()), ", ", engine.threads(), " threads, pieces up to ",
                      size(feeding.max_piece), ", room up to ", size(feeding.max_room),
                      feeding.stream_parameters ? ", streamed parameters" : "",
                      feeding.restarts ? ", restarted" : "");
}

std::string Difference(const Parameters& expected, const Parameters& actual) {
  const auto zero_points = [](const Parameters& parameters) {
    const std::vector<int32_t>& given = parameters.zero_point;
    if (given.size() > 1) return given;
    return std::vector(parameters.scale.size(), given.empty() ? 0 : given[0]);
  };
  return Differ("scale", expected.scale, actual.scale) +
         Differ("multiplier", expected.multiplier, actual.multiplier) +
         Differ("min", expected.min, actual.min) + Differ("max", expected.max, actual.max) +
         Differ("tensor_scale", expected.tensor_scale, actual.tensor_scale) +
         Differ("zero_point", zero_points(expected), zero_points(actual));
}

std::string Difference(const Conversion& conversion, Bytes input,
                       const reference::Outcome& expected,
                       const absl::StatusOr<reference::Outcome>& actual) {
  if (!actual.ok()) return actual.status().ToString();
  const Report& wanted = expected.report;
  const Report& found = actual->report;
  std::string text = Differ("shape", expected.shape, actual->shape) +
                     Difference(expected.computed, actual->computed);
  if (expected.bytes != actual->bytes) {
    text += DifferentByte(conversion, input, expected.bytes, actual->bytes);
  }
  text += Differ("count", wanted.count, found.count) +
          Differ("clipped_low", wanted.clipped_low, found.clipped_low) +
          Differ("clipped_high", wanted.clipped_high, found.clipped_high) +
          Differ("nan_count", wanted.nan_count, found.nan_count) +
          Differ("overflow_count", wanted.overflow_count, found.overflow_count) +
          Differ("having an error report", wanted.error.has_value(), found.error.has_value());
  if (wanted.error && found.error) {
    text += DifferMuch("max_error", wanted.error->max_error, found.error->max_error, 0) +
            DifferMuch("mse", wanted.error->mse, found.error->mse, 1e-9 * wanted.error->mse) +
            DifferMuch("sqnr", wanted.error->sqnr, found.error->sqnr, 1e-7);
  }
  return text;
}

std::string Difference(const reference::Observed& expected,
                       const absl::StatusOr<reference::Observed>& actual) {
  if (!actual.ok()) return actual.status().ToString();
  return Differ("min", expected.statistics.min, actual->statistics.min) +
         Differ("max", expected.statistics.max, actual->statistics.max) +
         Differ("bins", expected.statistics.bins, actual->statistics.bins) +
         Differ("bin_counts", expected.statistics.bin_counts, actual->statistics.bin_counts) +
         Differ("count", expected.count, actual->count) +
         Differ("nan_count", expected.nan_count, actual->nan_count) +
         Differ("infinite_count", expected.infinite_count, actual->infinite_count);
}

}  // namespace quantwire::kernels
