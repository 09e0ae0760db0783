// Validating encodings, and choosing the rule that leads from one to the other.

#include "kernels/plan.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/errors.h"
#include "kernels/plan_shape.h"
#include "kernels/scales.h"

namespace quantwire::kernels {
namespace {

// In the order of ScaleType.
constexpr std::string_view kScaleTypes[] = {"float32", "float16", "bfloat16", "float8_e8m0fnu"};

constexpr std::string_view kStreamable[] = {
    "source.scale", "source.multiplier", "source.zero_point", "source.offset",
    "target.scale", "target.multiplier", "target.zero_point", "target.offset"};

std::string Text(std::string_view name) { return std::string(name); }

bool IsSet(const Granularity& granularity) {
  return granularity.axis || granularity.block_size || !granularity.block_shape.empty();
}

absl::Status NotCovered(const Profile& profile, const std::string& operation) {
  return Invalid("profile \"", Text(profile.name), "\" does not ", operation,
                 "; it covers: ", Coverage(profile));
}

absl::Status NotFor(const Side& side, const char* field, const std::string& reason) {
  return Invalid(side.name, ".", field, " is given, but ", Text(side.type->name), " ", reason);
}

absl::Status PlanType(const std::string& dtype, Side& side) {
  side.type = FindType(dtype);
  if (side.type == nullptr) {
    return Invalid(side.name, ".dtype is ", Quote(dtype),
                   ", but must be one of: ", TypeSet::All().Names());
  }
  if (side.is_target && side.type->source_only) {
    return Invalid("target.dtype is \"", dtype, "\", which can only be a source");
  }
  return absl::OkStatus();
}

absl::Status PlanProfile(const std::string& name, Side& side) {
  side.profile = name.empty() ? kProfiles : std::ranges::find(kProfiles, name, &Profile::name);
  if (side.profile != std::end(kProfiles)) return absl::OkStatus();
  const auto add_name = [](std::string* out, const Profile& profile) { out->append(profile.name); };
  return Invalid(side.name, ".profile is ", Quote(name),
                 ", but must be one of: ", absl::StrJoin(kProfiles, ", ", add_name));
}

absl::Status PlanScaleType(const std::string& name, Side& side) {
  const Kind kind = side.type->kind;
  std::span<const std::string_view> allowed = std::span(kScaleTypes).first(3);
  if (kind == Kind::kMx) allowed = std::span(kScaleTypes).last(1);
  if (kind == Kind::kNf4) allowed = allowed.first(1);
  if (!name.empty() && !side.type->has_parameters()) {
    return NotFor(side, "scale_dtype", "takes no scale");
  }
  const auto found = name.empty() ? allowed.begin() : std::ranges::find(allowed, name);
  if (found == allowed.end()) {
    const auto add_name = [](std::string* out, std::string_view each) { out->append(each); };
    return Invalid(side.name, ".scale_dtype is ", Quote(name), ", but ", Text(side.type->name),
                   " allows: ", absl::StrJoin(allowed, ", ", add_name));
  }
  side.scale_type = static_cast<ScaleType>(&*found - kScaleTypes);
  return absl::OkStatus();
}

// Finds where each array comes from, and that the type and the profile have a use for it.
absl::Status PlanSupplies(const Parameters& given, const std::vector<std::string>& streamed,
                          Side& side) {
  const Type& type = *side.type;
  Supply multiplier = Supply::kAbsent;
  const struct {
    const char* field;
    bool given;
    Supply& supply;
  } arrays[] = {{"scale", !given.scale.empty(), side.scale},
                {"multiplier", !given.multiplier.empty(), multiplier},
                {"zero_point", !given.zero_point.empty(), side.zero_point},
                {"offset", !given.offset.empty(), side.offset}};
  for (const auto& array : arrays) {
    if (array.given) array.supply = Supply::kInline;
    if (!streamed.empty() &&
        std::ranges::count(streamed, absl::StrCat(side.name, ".", array.field))) {
      if (array.given) {
        return Invalid(side.name, ".", array.field,
                       " is both in the header and streamed; give one or the other");
      }
      array.supply = Supply::kStreamed;
    }
    if (array.supply != Supply::kAbsent && !type.has_parameters()) {
      return NotFor(side, array.field, type.kind == Kind::kGgml ? "holds its own" : "takes none");
    }
  }
  if (side.offset != Supply::kAbsent && type.block != 0)
    return NotFor(side, "offset", "takes none");
  if (multiplier == Supply::kAbsent) return absl::OkStatus();
  if (side.scale != Supply::kAbsent) {
    return Invalid(side.name, ".scale and multiplier are both given; give one or the other");
  }
  if (!side.profile->stores_multiplier) {
    return Invalid(side.name, ".multiplier is given, but profile \"", Text(side.profile->name),
                   "\" takes a scale; a multiplier is for \"ncnn\"");
  }
  side.scale = multiplier;
  side.multiplier = true;
  return absl::OkStatus();
}

// The groups that a type fixes. nf4's have no axis: they run over the flattened tensor.
Granularity FixedGranularity(const Type& type) {
  if (type.kind == Kind::kMx) return {.axis = -1, .block_size = type.block};
  if (type.kind == Kind::kNf4) return {.block_size = type.block};
  return {};
}

absl::Status CheckFixedBlocks(const Granularity& given, const std::vector<int64_t>& shape,
                              const Side& side) {
  const Type& type = *side.type;
  const bool flat = type.kind == Kind::kNf4;
  const bool last_axis = given.axis == -1 || given.axis == std::ssize(shape) - 1;
  if ((given.axis && (flat || !last_axis)) || given.block_size.value_or(type.block) != type.block ||
      !given.block_shape.empty()) {
    return Invalid(side.name, ".axis, block_size or block_shape is given, but ", Text(type.name),
                   " always has blocks of ", type.block,
                   flat ? " over the flattened tensor" : " along the last axis");
  }
  if (!flat && (shape.empty() || shape.back() % type.block != 0)) {
    return Invalid(side.name, ".dtype ", Text(type.name),
                   " needs a last axis that is a multiple of ", type.block, ", but the shape is ",
                   Show(shape));
  }
  return absl::OkStatus();
}

absl::Status PlanGroups(const Granularity& given, const std::vector<Extent>& extents,
                        const Limits& limits, Side& side) {
  const Type& type = *side.type;
  if (type.block != 0) {
    QUANTWIRE_RETURN_IF_ERROR(CheckFixedBlocks(given, ShapeOf(extents), side));
  } else if (IsSet(given) && (!type.has_parameters() || side.scale == Supply::kAbsent)) {
    // No values can be told from none given where there are no groups either.
    const bool empty = std::ranges::count(extents, 0, &Extent::full) != 0;
    if (!type.has_parameters() || !empty) {
      return Invalid(side.name, ".axis, block_size or block_shape is given, but there is no scale");
    }
  }
  const std::string prefix = absl::StrCat(side.name, ".");
  absl::StatusOr<Grouping> grouping;
  Extent flat;
  for (const Extent& extent : extents) flat = {flat.full * extent.full, 0, flat.size * extent.size};
  if (type.kind == Kind::kNf4 && flat.size != flat.full) {
    if (extents.back().full % type.block != 0) {
      return Invalid("begin or size slices nf4 of shape ", Show(ShapeOf(extents)),
                     ", but that needs a last axis that is a multiple of ", type.block);
    }
    grouping = PlanGrouping({.axis = -1, .block_size = type.block}, prefix, extents, limits);
  } else if (type.kind == Kind::kNf4) {
    grouping = PlanGrouping({.axis = 0, .block_size = type.block}, prefix, {flat}, limits);
  } else {
    grouping =
        PlanGrouping(type.block != 0 ? FixedGranularity(type) : given, prefix, extents, limits);
  }
  if (!grouping.ok()) return grouping.status();
  static_cast<Grouping&>(side) = *std::move(grouping);
  return absl::OkStatus();
}

absl::Status PlanBounds(const Encoding& target, Side& side) {
  const Type& type = *side.type;
  side.lowest = side.profile->narrow_int8 ? std::max(type.low, -type.high) : type.low;
  side.bounds = {.low = side.lowest,
                 .high = type.high,
                 .nan_to_lowest = side.profile->nan_to_lowest,
                 .saturate = target.saturate.value_or(true)};
  if (!side.bounds.saturate && (type.kind != Kind::kMinifloat || type.unit_elements != 1)) {
    return Invalid(
        "target.saturate is false, but only the float8 types can overflow to NaN or "
        "infinity, and the type is ",
        Text(type.name));
  }
  if (!target.clamp) return absl::OkStatus();
  if (type.kind != Kind::kInteger) return NotFor(side, "clamp", "is not an integer type");
  const auto [low, high] = *target.clamp;
  if (low > high || low < type.low || high > type.high || high < side.lowest) {
    return Invalid("target.clamp is [", low, ", ", high, "], but must be an ordered range within ",
                   side.lowest, " to ", type.high);
  }
  side.bounds.low = std::max(low, side.lowest);
  side.bounds.high = high;
  return absl::OkStatus();
}

absl::Status PlanComputedScales(const Encoding& target, Side& side) {
  const Type& type = *side.type;
  side.scale = Supply::kComputed;
  side.multiplier = side.profile->stores_multiplier;
  side.symmetric = target.symmetric.value_or(!type.is_unsigned());
  if (!side.symmetric && (type.kind != Kind::kInteger || side.multiplier)) {
    return Invalid("target.symmetric is false, but ", Text(type.name), " under \"",
                   Text(side.profile->name), "\" has no zero point");
  }
  const bool agrees =
      side.symmetric && target.parameters.zero_point == std::vector{SymmetricZeroPoint(side)};
  if (side.offset != Supply::kAbsent || (side.zero_point != Supply::kAbsent && !agrees)) {
    return Invalid("target.", side.offset != Supply::kAbsent ? "offset" : "zero_point",
                   " is given without a scale; give both, or neither to have them computed");
  }
  side.zero_point = side.symmetric ? Supply::kAbsent : Supply::kComputed;
  return absl::OkStatus();
}

// All of a target that does not depend on the shape.
absl::StatusOr<Side> PlanTarget(const Encoding& target, const std::string& source_profile,
                                const std::vector<std::string>& streamed, bool cast) {
  Side side;
  side.name = "target";
  side.is_target = true;
  QUANTWIRE_RETURN_IF_ERROR(PlanType(target.dtype, side));
  const Type& type = *side.type;
  // Only integers have rules that differ between runtimes.
  const bool inherits =
      target.profile.empty() && (type.kind == Kind::kInteger || type.kind == Kind::kFloat);
  QUANTWIRE_RETURN_IF_ERROR(PlanProfile(inherits ? source_profile : target.profile, side));
  QUANTWIRE_RETURN_IF_ERROR(PlanSupplies(target.parameters, streamed, side));
  QUANTWIRE_RETURN_IF_ERROR(PlanScaleType(target.scale_dtype, side));
  QUANTWIRE_RETURN_IF_ERROR(PlanBounds(target, side));
  if (cast && type.kind != Kind::kFloat && type.kind != Kind::kMinifloat) {
    return Invalid("target.dtype is \"", target.dtype,
                   "\", but a cast needs a float type; quantize to it instead");
  }
  if (cast && side.scale != Supply::kAbsent) {
    return Invalid("target.scale is given, but a cast takes none");
  }
  if (!cast && type.has_parameters() && side.scale == Supply::kAbsent) {
    QUANTWIRE_RETURN_IF_ERROR(PlanComputedScales(target, side));
  }
  side.rounding = side.profile->rounding;
  if (IsSet(target.granularity))
    side.rounding = side.profile->rounding_per_group.value_or(side.rounding);
  if (type.kind == Kind::kNf4) side.rounding = Rounding::kMultiplyEven;
  return side;
}

// Whether a side's elements are plain values rather than codes.
bool HoldsValues(const Side& side) {
  return side.type->kind == Kind::kFloat ||
         (side.type->kind == Kind::kMinifloat && side.scale == Supply::kAbsent);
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
  if (HoldsValues(target)) {
    plan.result.operation = HoldsValues(source) ? "cast" : "dequantize";
    if (!HoldsValues(source) ||
        (profile.casts.Has(*source.type) && profile.casts.Has(*target.type))) {
      return absl::OkStatus();
    }
    return NotCovered(profile, "cast " + from + " to " + to);
  }
  plan.result.operation = HoldsValues(source) ? "quantize" : "requantize";
  const bool shifts = source.offset != Supply::kAbsent || target.offset != Supply::kAbsent;
  if (!shifts && profile.rescales_from.Has(*source.type) && profile.rescales_to.Has(*target.type)) {
    plan.rescaling = profile.rescaling;
    target.rounding = Rounding::kDivideEven;  // The rule reads scales, not multipliers.
    return CheckRescaling(conversion, plan);
  }
  if (profile.quantizes.Has(*target.type)) return absl::OkStatus();
  return NotCovered(profile, plan.result.operation + " " + from + " to " + to +
                                 (shifts ? " with an offset" : ""));
}

absl::Status CheckSpan(const Plan& plan, const Limits& limits) {
  if (!plan.target.computed()) return absl::OkStatus();
  const int64_t span = plan.source.type->BytesOf(plan.target.grid.band_elements());
  if (span <= limits.max_group_span) return absl::OkStatus();
  return LimitError("max_group_span",
                    absl::StrCat("computing target.scale in one pass would hold ", span,
                                 " bytes, but max_group_span is ", limits.max_group_span,
                                 "; call Observe and Calibrate, and give the scale"));
}

}  // namespace

std::vector<Extent> InputPlan::ResultExtents() const {
  std::vector<Extent> whole = extents;
  for (Extent& extent : whole) extent = {extent.size, 0, extent.size};
  return whole;
}

int64_t Plan::unit() const {
  return std::max(source.type->unit_elements, target.type->unit_elements);
}

absl::StatusOr<InputPlan> PlanInput(const Input& input, const Limits& limits,
                                    const std::string& target_profile) {
  InputPlan plan;
  absl::StatusOr<std::vector<Extent>> extents = PlanExtents(input);
  if (!extents.ok()) return extents.status();
  plan.extents = *std::move(extents);
  for (const std::string& name : input.streamed) {
    if (std::ranges::count(kStreamable, name) == 0) {
      return Invalid("streamed has ", Quote(name), ", but may name only the source's or the ",
                     "target's scale, multiplier, zero_point or offset, as \"source.scale\"");
    }
  }

  const Encoding& source = input.source;
  Side& side = plan.source;
  side.name = "source";
  QUANTWIRE_RETURN_IF_ERROR(PlanType(source.dtype, side));
  QUANTWIRE_RETURN_IF_ERROR(
      PlanProfile(source.profile.empty() ? target_profile : source.profile, side));
  QUANTWIRE_RETURN_IF_ERROR(PlanSupplies(source.parameters, input.streamed, side));
  QUANTWIRE_RETURN_IF_ERROR(PlanScaleType(source.scale_dtype, side));
  if (!HoldsValues(side) && !side.profile->dequantizes.Has(*side.type)) {
    return NotCovered(*side.profile, "dequantize " + source.dtype);
  }
  const bool scaled = side.type->has_parameters() && !HoldsValues(side);
  const bool empty = std::ranges::count(input.shape, 0) != 0;
  if (scaled && side.scale == Supply::kAbsent && !empty) {
    return Invalid("source.scale is missing, but ", source.dtype, " codes need one");
  }
  QUANTWIRE_RETURN_IF_ERROR(PlanGroups(source.granularity, plan.extents, limits, side));
  if (side.profile->fused_dequantize && side.grid.groups() > 1) {
    return Invalid("profile \"", Text(side.profile->name),
                   "\" dequantizes only with one scale for ", "the tensor, but ", side.description,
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
  if (lends_profile) {
    Side side;
    side.name = "target";
    QUANTWIRE_RETURN_IF_ERROR(PlanProfile(target.profile, side));
  }
  absl::StatusOr<InputPlan> read = PlanInput(input, limits, lends_profile ? target.profile : "");
  if (!read.ok()) return read.status();
  absl::StatusOr<Side> written =
      PlanTarget(target, input.source.profile, input.streamed, conversion.cast);
  if (!written.ok()) return written.status();

  Plan plan{*std::move(read), *std::move(written), Rescaling::kNone, conversion.measure_error, {}};
  const std::vector<Extent> extents = plan.ResultExtents();
  QUANTWIRE_RETURN_IF_ERROR(PlanGroups(target.granularity, extents, limits, plan.target));
  QUANTWIRE_RETURN_IF_ERROR(PlanOperation(conversion, plan));
  QUANTWIRE_RETURN_IF_ERROR(CheckSpan(plan, limits));
  plan.result.shape = ShapeOf(extents);
  plan.result.encoding = Resolve(target, plan.target);
  plan.result.parameter_shape = plan.target.parameter_shape;
  plan.result.byte_count = plan.target.type->BytesOf(plan.target.grid.elements());
  return plan;
}

absl::StatusOr<Side> PlanCalibration(const Encoding& target) {
  absl::StatusOr<Side> side = PlanTarget(target, "", {}, false);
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

Encoding Resolve(const Encoding& target, const Side& side) {
  const Type& type = *side.type;
  return {.dtype = target.dtype,
          .profile = Text(side.profile->name),
          .granularity = type.block != 0 ? FixedGranularity(type) : target.granularity,
          .clamp = target.clamp,
          .symmetric = target.symmetric,
          .saturate = target.saturate,
          .scale_dtype = type.kind == Kind::kMx ? Text(kScaleTypes[3]) : target.scale_dtype};
}

}  // namespace quantwire::kernels
