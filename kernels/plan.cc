// Choosing the rule that leads from one encoding to the other.

#include "kernels/plan.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "kernels/errors.h"
#include "kernels/plan_shape.h"
#include "kernels/row_padder.h"
#include "kernels/scales.h"

namespace quantwire::kernels {
namespace {

absl::Status NotCovered(const Profile& profile, const std::string& operation) {
  return Invalid("profile \"", Text(profile.name), "\" does not ", operation,
                 "; it covers: ", Coverage(profile));
}

absl::Status CheckStreamed(const std::vector<std::string>& streamed) {
  for (const std::string& name : streamed) {
    bool known = false;
    ForEachArray(Parameters(), [&](const char* field, const auto&) {
      known |= name == absl::StrCat("source.", field) || name == absl::StrCat("target.", field);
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
  if (source.type != target.type || from.size() != 1 || to.size() != 1) {
    return Invalid("profile \"", Text(profile.name), "\" requantizes only to the source's own ",
                   "type, with one source.scale and one target.scale in the header");
  }
  const float ratio = RoundScale(source.scale_type, from[0]) / RoundScale(target.scale_type, to[0]);
  if (ratio >= 0x1p-8f && ratio <= 0x1p7f) return absl::OkStatus();
  return Invalid("source.scale / target.scale is ", ratio, ", but profile \"", Text(profile.name),
                 "\" allows 1/256 to 128");
}

absl::Status PlanOperation(const Conversion& conversion, Plan& plan) {
  const Side& source = plan.source;
  Side& target = plan.target;
  const Profile& profile = *target.profile;
  const std::string from = Text(source.type->name);
  const std::string to = Text(target.type->name);
  if (target.holds_values()) {
    plan.result.operation = source.holds_values() ? "cast" : "dequantize";
    if (!source.holds_values() ||
        (profile.casts.Has(*source.type) && profile.casts.Has(*target.type))) {
      return absl::OkStatus();
    }
    return NotCovered(profile, "cast " + from + " to " + to);
  }
  plan.result.operation = source.holds_values() ? "quantize" : "requantize";
  const bool shifts = source.shifts() || target.shifts();
  if (!shifts && !source.ranged && profile.rescales_from.Has(*source.type) &&
      profile.rescales_to.Has(*target.type)) {
    plan.rescaling = profile.rescaling;
    target.rounding = Rounding::kDivideEven;  // The rule reads scales, not multipliers.
    return CheckRescaling(conversion, plan);
  }
  if (profile.quantizes.Has(*target.type)) return absl::OkStatus();
  return NotCovered(profile, plan.result.operation + " " + from + " to " + to +
                                 (shifts ? " with an offset" : ""));
}

// Computing a scale holds a band of the input back, and the source's parameters for it.
absl::Status CheckSpan(const Plan& plan, const Limits& limits) {
  if (!plan.target.computed()) return absl::OkStatus();
  const auto refuse = [&](const auto&... held) {
    return LimitError("max_group_span",
                      absl::StrCat("computing target.scale in one pass would hold ", held...,
                                   "; call Observe and Calibrate, and give the scale"));
  };
  const Side& source = plan.source;
  const int64_t band = plan.target.grid.band_elements();
  const int64_t span = source.type->BytesOf(band);
  if (span > limits.max_group_span) {
    return refuse(span, " bytes, but max_group_span is ", limits.max_group_span);
  }
  const bool streams = source.scale == Supply::kStreamed ||
                       source.zero_point == Supply::kStreamed || source.offset == Supply::kStreamed;
  const int64_t groups =
      source.grid.EndGroupBefore(std::min(band + plan.unit - 1, source.grid.elements())) -
      source.grid.FirstGroupFrom(0);
  if (streams && groups > limits.max_parameters) {
    return refuse(groups, " of the source's streamed scales, but max_parameters is ",
                  limits.max_parameters);
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Extent> InputPlan::ResultExtents() const {
  std::vector<Extent> whole = extents;
  for (Extent& extent : whole) extent = {extent.size, 0, extent.size};
  return whole;
}

std::vector<Extent> InputPlan::StoredExtents() const {
  std::vector<Extent> stored = extents;
  if (source.type->kind == Kind::kBit && !stored.empty()) {
    stored.back().full = 8 * source.type->BytesOf(stored.back().full);
  }
  return stored;
}

bool InputPlan::sliced() const { return source.grid.elements() != ElementsOf(StoredExtents()); }

absl::StatusOr<InputPlan> PlanInput(const Input& input, const Limits& limits,
                                    const std::string& target_profile) {
  InputPlan plan;
  ASSIGN_OR_RETURN(plan.extents, PlanExtents(input));
  RETURN_IF_ERROR(CheckStreamed(input.streamed));
  const Encoding& source = input.source;
  ASSIGN_OR_RETURN(plan.source, PlanSource(source, input.streamed, target_profile));
  Side& side = plan.source;
  if (!side.holds_values() && !side.profile->dequantizes.Has(*side.type)) {
    return NotCovered(*side.profile, "dequantize " + source.dtype);
  }
  const bool scaled = side.type->has_parameters() && !side.holds_values();
  if (scaled && side.scale == Supply::kAbsent && ElementsOf(plan.extents) != 0) {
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

absl::StatusOr<Plan> PlanConversion(const Conversion& conversion, const Limits& limits) {
  const Input& input = conversion.input;
  const Encoding& target = conversion.target;
  // A profile on plain floats can only be meant for the other side.
  const Type* target_type = FindType(target.dtype);
  const bool lends_profile = target_type != nullptr && target_type->kind == Kind::kFloat;
  ASSIGN_OR_RETURN(InputPlan read, PlanInput(input, limits, lends_profile ? target.profile : ""));
  ASSIGN_OR_RETURN(Side written, PlanTarget(target, input.source, input.streamed, conversion.cast));

  Plan plan{std::move(read), std::move(written), Rescaling::kNone, conversion.measure_error};
  const Type& type = *plan.target.type;
  // The reader gives a slice's elements whole bytes each.
  plan.unit = std::max(plan.sliced() ? 1 : plan.source.type->unit_elements, type.unit_elements);
  const std::vector<Extent> extents = plan.ResultExtents();
  RETURN_IF_ERROR(PlanGroups(target.granularity, extents, limits, plan.target));
  RETURN_IF_ERROR(PlanOperation(conversion, plan));
  RETURN_IF_ERROR(CheckSpan(plan, limits));
  plan.result.shape = ShapeOf(extents);
  plan.result.encoding = Resolve(target, plan.target);
  plan.result.parameter_shape = plan.target.parameter_shape;
  plan.result.byte_count = RowPadder::IsNeeded(type, plan.result.shape)
                               ? RowPadder(plan.target, plan.result.shape.back()).bytes_left()
                               : type.BytesOf(plan.target.grid.elements());
  return plan;
}

absl::StatusOr<Side> PlanCalibration(const Encoding& target, const Encoding& source) {
  absl::StatusOr<Side> side = PlanTarget(target, source, {}, false);
  if (!side.ok()) return side;
  if (!side->type->has_parameters()) {
    return Invalid("target.dtype is \"", target.dtype, "\", which has no scale to calibrate");
  }
  if (!side->computed()) return Invalid("target.scale is given, but Calibrate computes it");
  if (!(side->profile->quantizes | side->profile->rescales_to).Has(*side->type)) {
    return NotCovered(*side->profile, "quantize to " + target.dtype);
  }
  return side;
}

}  // namespace quantwire::kernels
