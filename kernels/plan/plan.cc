// Choosing the rule that leads from one encoding to the other.

#include "kernels/plan/plan.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/engine/errors.h"
#include "kernels/plan/scales.h"
#include "kernels/plan/shape.h"

namespace quantwire::kernels {
namespace {

// A search gives each vector lane a block and each thread a run, which the pieces that a network
// delivers are too short for.
constexpr int64_t kSearchBatch = int64_t{1} << 18;

absl::Status NotCovered(const Profile& profile, const std::string& operation) {
  return Invalid("profile \"", Text(profile.name), "\" does not ", operation,
                 "; it covers: ", Coverage(profile));
}

absl::Status CheckStreamed(const std::vector<std::string>& streamed) {
  for (const std::string& name : streamed) {
    bool known = false;
    ForEachArray([&](Array array) {
      known |= name == absl::StrCat("source.", NameOf(array)) ||
               name == absl::StrCat("target.", NameOf(array));
    });
    if (!known) {
      return Invalid("streamed has ", Quote(name),
                     ", but may name only the source's or the target's ",
                     "scale, multiplier, zero_point, offset, min or max, as \"source.scale\"");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRescaling(const Conversion& conversion, const Plan& plan) {
  const Side& source = plan.source;
  const Side& target = plan.target;
  const Profile& profile = *target.profile;
  if (profile.rescaling == Rescaling::kDoubleRatio) return absl::OkStatus();
  if (source.grid.groups() > 1 || target.grid.groups() > 1) {
    return Invalid("profile \"", Text(profile.name), "\" requantizes only with one scale for the ",
                   "tensor, but ", (source.grid.groups() > 1 ? source : target).description,
                   " has several");
  }
  if (profile.rescaling != Rescaling::kFixedPoint8) return absl::OkStatus();
  const std::vector<float>& from = conversion.input.source.parameters.scale;
  const std::vector<float>& to = conversion.target.parameters.scale;
  if (source.format != target.format || from.size() != 1 || to.size() != 1) {
    return Invalid("profile \"", Text(profile.name), "\" requantizes only to the source's own ",
                   "type, with one source.scale and one target.scale in the header");
  }
  const float ratio = RoundScale(source.scale_type, from[0]) / RoundScale(target.scale_type, to[0]);
  if (ratio >= 0x1p-8f && ratio <= 0x1p7f) return absl::OkStatus();
  return Invalid("source.scale / target.scale is ", ratio, ", but profile \"", Text(profile.name),
                 "\" allows 1/256 to 128");
}

// Whether a source is of integers that stand for themselves, as a frame's pixels do.
bool HoldsCounts(const Side& source) {
  return source.normalization.active && source.format->integer && !source.ranged &&
         !source.scaled() && !source.shifts() && source.supply.zero_point == Supply::kAbsent;
}

absl::Status PlanOperation(const Conversion& conversion, Plan& plan) {
  const Side& source = plan.source;
  Side& target = plan.target;
  const Profile& profile = *target.profile;
  const std::string from = Text(source.format->name);
  const std::string to = Text(target.format->name);
  const bool from_values = source.holds_values() || HoldsCounts(source);
  if (target.holds_values()) {
    plan.result.operation = from_values ? "cast" : "dequantize";
    if (!source.holds_values() ||
        (profile.casts.Has(*source.format) && profile.casts.Has(*target.format))) {
      return absl::OkStatus();
    }
    return NotCovered(profile, "cast " + from + " to " + to);
  }
  plan.result.operation = from_values ? "quantize" : "requantize";
  const bool shifts = source.shifts() || target.shifts();
  if (!shifts && !source.ranged && !source.normalization.active &&
      profile.rescales_from.Has(*source.format) && profile.rescales_to.Has(*target.format)) {
    plan.rescaling = profile.rescaling;
    plan.source.rescaled = target.rescaled = true;
    target.rounding = Rounding::kDivideEven;  // The rule reads scales, not multipliers.
    return CheckRescaling(conversion, plan);
  }
  if (profile.quantizes.Has(*target.format)) return absl::OkStatus();
  return NotCovered(profile, plan.result.operation + " " + from + " to " + to +
                                 (shifts ? " with an offset" : "") +
                                 (source.normalization.active ? " after normalizing" : ""));
}

// Computing a scale holds a band of the input back, and the source's parameters for it.
absl::Status CheckSpan(const Plan& plan, const Limits& limits) {
  if (!plan.target.computed) return absl::OkStatus();
  const char* field = plan.whole ? "tensor_scale" : "scale";
  const auto refuse = [&](const auto&... held) {
    return LimitError("max_group_span",
                      absl::StrCat("computing target.", field, " in one pass would hold ", held...,
                                   "; call Observe and Calibrate, and give the ", field));
  };
  const Side& source = plan.source;
  const int64_t band = plan.held_elements();
  const int64_t span = source.format->BytesOf(band);
  if (span > limits.max_group_span) {
    return refuse(span, " bytes, but max_group_span is ", limits.max_group_span);
  }
  const int64_t groups =
      source.grid.EndGroupBefore(std::min(band + plan.unit - 1, source.grid.elements())) -
      source.grid.FirstGroupFrom(0);
  if (source.streams() && groups > limits.max_parameters) {
    return refuse(groups, " of the source's streamed scales, but max_parameters is ",
                  limits.max_parameters);
  }
  return absl::OkStatus();
}

absl::Status CheckImportance(const Loops& loops, const std::vector<float>& importance,
                             const Plan& plan, const Limits& limits) {
  if (plan.target.format->weighting.encode == nullptr) {
    std::vector<std::string> names;
    for (const Format& format : FormatsOf(loops)) {
      if (format.weighting.encode != nullptr) names.push_back(Text(format.name));
    }
    return Invalid("importance is given, but ", Text(plan.target.format->name),
                   " takes none; it is for: ", absl::StrJoin(names, ", "));
  }
  const std::vector<int64_t>& shape = plan.result.shape;
  const int64_t count = std::ssize(importance);
  int64_t per_matrix = shape.back();
  for (size_t i = 0; i + 2 < shape.size(); ++i) per_matrix *= shape[i];
  if (count != shape.back() && count != per_matrix) {
    return Invalid("importance has ", count, count == 1 ? " value" : " values", ", but shape ",
                   Show(shape), " needs ", shape.back(), ", one for each column",
                   per_matrix == shape.back()
                       ? ""
                       : absl::StrCat(", or ", per_matrix, " for the columns of each expert"));
  }
  if (count > limits.max_parameters) {
    return LimitError("max_parameters",
                      absl::StrCat("importance has ", count, " values, but max_parameters is ",
                                   limits.max_parameters, "; convert fewer experts at a time"));
  }
  const auto fault =
      std::ranges::find_if(importance, [](float w) { return w < 0 || !std::isfinite(w); });
  if (fault == importance.end()) return absl::OkStatus();
  return Invalid("importance[", fault - importance.begin(), "] is ", *fault,
                 ", but must be finite and not negative");
}

// What encoding costs, and how much input it wants at once.
void PlanWork(Plan& plan) {
  const Format& format = *plan.target.format;
  plan.cost = plan.weighted ? format.weighting.cost : format.cost;
  // Gathered input would hold the source's streamed parameters past their limit.
  plan.batch = plan.searches() && !plan.source.streams() ? kSearchBatch : plan.unit;
  if (plan.weighted && format.weighting.add_to_row_sum != nullptr) {
    std::vector<int64_t> row(plan.extents.size(), 1);
    row.back() = 0;
    plan.rows.emplace(plan.ResultExtents(), row);
  }
}

// A tensor as it is stored in a format, with any padding at the end of its rows.
std::vector<Extent> StoredAs(const Format& format, std::vector<Extent> extents) {
  if (format.padded_rows && !extents.empty()) {
    extents.back().full = format.ElementsIn(format.BytesOf(extents.back().full));
  }
  return extents;
}

// While a unit vector is held back, so are its streamed parameters.
absl::Status CheckReach(const Reach& reach, const Side& side, const Limits& limits) {
  if (!side.streams() || reach.most() <= limits.max_parameters) return absl::OkStatus();
  return LimitError(
      "max_parameters",
      absl::StrCat("unit_length may hold ", reach.most(), " of the ", side.name,
                   "'s streamed scales, but max_parameters is ", limits.max_parameters));
}

}  // namespace

std::vector<Extent> InputPlan::ResultExtents() const {
  std::vector<Extent> whole = extents;
  for (Extent& extent : whole) extent = {extent.size, 0, extent.size};
  return whole;
}

std::vector<Extent> InputPlan::StoredExtents() const { return StoredAs(*source.format, extents); }

bool InputPlan::sliced() const {
  const auto is_cut = [](const Extent& extent) { return extent.size != extent.full; };
  const std::vector<Extent> stored = StoredExtents();
  return ElementsOf(stored) != 0 && std::ranges::any_of(stored, is_cut);
}

absl::StatusOr<InputPlan> PlanInput(const Loops& loops, const Input& input, const Limits& limits,
                                    const std::string& target_profile) {
  InputPlan plan;
  ASSIGN_OR_RETURN(plan.extents, PlanExtents(input));
  RETURN_IF_ERROR(CheckStreamed(input.streamed));
  const Encoding& source = input.source;
  ASSIGN_OR_RETURN(plan.source, PlanSource(loops, source, input.streamed, target_profile));
  Side& side = plan.source;
  if (input.normalization != Normalization{}) {
    ASSIGN_OR_RETURN(side.normalization,
                     PlanNormalization(input.normalization, ShapeOf(plan.ResultExtents()),
                                       plan.read_unit(), limits));
    RETURN_IF_ERROR(CheckReach(plan.reach(), side, limits));
  }
  if (!side.holds_values() && !side.profile->dequantizes.Has(*side.format)) {
    return NotCovered(*side.profile, "dequantize " + source.dtype);
  }
  if (side.format->has_parameters() && !side.format->castable && !side.scaled() &&
      !HoldsCounts(side) && ElementsOf(plan.extents) != 0) {
    return Invalid(side.ranged ? "source.min and max are" : "source.scale is", " missing, but ",
                   source.dtype, " codes need ", side.ranged ? "them under this profile" : "one");
  }
  RETURN_IF_ERROR(PlanGroups(source.granularity, plan.extents, limits, side));
  if (side.profile->decoding == Decoding::kFused && side.grid.groups() > 1) {
    return Invalid("profile \"", Text(side.profile->name),
                   "\" dequantizes only with one scale for the tensor, but ", side.description,
                   " has several");
  }
  return plan;
}

absl::StatusOr<Plan> PlanConversion(const Loops& loops, const Conversion& conversion,
                                    const Limits& limits) {
  const Input& input = conversion.input;
  const Encoding& target = conversion.target;
  if (conversion.cast && input.normalization != Normalization{}) {
    return Invalid(
        "normalization is given, but casting and dequantizing take none; quantize or requantize to "
        "the float type instead");
  }
  // A profile on plain floats can only be meant for the other side.
  const Format* target_format = FormatCalled(loops, target.dtype);
  const bool lends_profile = target_format != nullptr && target_format->is_plain_float();
  ASSIGN_OR_RETURN(InputPlan read,
                   PlanInput(loops, input, limits, lends_profile ? target.profile : ""));
  // Normalized values are float32, whatever type they came in.
  const Encoding origin{.dtype = read.source.normalization.active ? "float32" : input.source.dtype,
                        .profile = input.source.profile};
  ASSIGN_OR_RETURN(Side written,
                   PlanTarget(loops, target, origin, input.streamed, conversion.cast));

  Plan plan{std::move(read), std::move(written), Rescaling::kNone, conversion.measure_error};
  const Format& format = *plan.target.format;
  plan.unit = std::max(plan.read_unit(), format.unit_elements);
  const std::vector<Extent> extents = plan.ResultExtents();
  RETURN_IF_ERROR(PlanGroups(target.granularity, extents, limits, plan.target));
  RETURN_IF_ERROR(PlanOperation(conversion, plan));
  if (plan.target.computes_tensor_scale) {
    plan.whole.emplace(extents, std::vector<int64_t>(extents.size(), 0));
  }
  RETURN_IF_ERROR(CheckSpan(plan, limits));
  RETURN_IF_ERROR(CheckReach(plan.reach(), plan.target, limits));
  plan.result.shape = ShapeOf(extents);
  plan.result.encoding = Resolve(target, plan.target);
  plan.result.parameter_shape = plan.target.parameter_shape;
  plan.result.byte_count = format.BytesOf(ElementsOf(StoredAs(format, extents)));
  plan.weighted = !conversion.importance.empty();
  if (plan.weighted) RETURN_IF_ERROR(CheckImportance(loops, conversion.importance, plan, limits));
  PlanWork(plan);
  return plan;
}

absl::StatusOr<Side> PlanCalibration(const Encoding& target, const Encoding& source) {
  absl::StatusOr<Side> side = PlanTarget(kScalarLoops, target, source, {}, false);
  if (!side.ok()) return side;
  if (!side->format->has_parameters()) {
    return Invalid("target.dtype is \"", target.dtype, "\", which has no scale to calibrate");
  }
  if (!side->computed) return Invalid("target.scale is given, but Calibrate computes it");
  if (!side->profile->quantizes.Has(*side->format) &&
      !side->profile->rescales_to.Has(*side->format)) {
    return NotCovered(*side->profile, "quantize to " + target.dtype);
  }
  return side;
}

}  // namespace quantwire::kernels
