#include "kernels/side.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/errors.h"
#include "kernels/scales.h"

namespace quantwire::kernels {
namespace {

// In the order of ScaleType.
constexpr std::string_view kScaleTypes[] = {"float32", "float16", "bfloat16", "float8_e8m0fnu"};

bool IsSet(const Granularity& granularity) {
  return granularity.axis || granularity.block_size || !granularity.block_shape.empty();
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

absl::Status PlanProfile(const char* owner, const std::string& name, Side& side) {
  side.profile = name.empty() ? kProfiles : std::ranges::find(kProfiles, name, &Profile::name);
  if (side.profile != std::end(kProfiles)) return absl::OkStatus();
  const auto add_name = [](std::string* out, const Profile& profile) { out->append(profile.name); };
  return Invalid(owner, ".profile is ", Quote(name),
                 ", but must be one of: ", absl::StrJoin(kProfiles, ", ", add_name));
}

absl::Status PlanScaleType(const std::string& name, Side& side) {
  const Kind kind = side.type->kind;
  std::span<const std::string_view> allowed = std::span(kScaleTypes).first(3);
  if (kind == Kind::kMx) allowed = std::span(kScaleTypes).last(1);
  if (kind == Kind::kNf4) allowed = allowed.first(1);
  if (!name.empty() && (!side.type->has_parameters() || side.ranged)) {
    return NotFor(side, "scale_dtype",
                  side.ranged ? "takes no scale under this profile" : "takes no scale");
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

// Notes where one array comes from, if the type and the profile have a use for it.
absl::Status PlanSupply(const char* field, Supply supply, Side& side) {
  const Type& type = *side.type;
  const std::string_view name = field;
  if (!type.has_parameters()) {
    return NotFor(side, field, type.kind == Kind::kGgml ? "holds its own" : "takes none");
  }
  if (name == "offset" && type.block != 0) return NotFor(side, field, "takes none");
  if (side.ranged != (name == "min" || name == "max") ||
      (name == "multiplier" && !side.profile->stores_multiplier)) {
    const char* hint = name == "multiplier"
                           ? "a scale; a multiplier is for \"ncnn\""
                           : "a scale; min and max are for \"faiss\" and \"sentence-transformers\"";
    return Invalid(side.name, ".", field, " is given, but profile \"", Text(side.profile->name),
                   "\" takes ", side.ranged ? "min and max" : hint);
  }
  if (name == "zero_point") {
    side.zero_point = supply;
  } else if (name == side.offset_name()) {
    side.offset = supply;
  } else if (std::exchange(side.scale, supply) != Supply::kAbsent) {
    return Invalid(side.name, ".scale and multiplier are both given; give one or the other");
  }
  side.multiplier |= name == "multiplier";
  return absl::OkStatus();
}

absl::Status PlanSupplies(const Parameters& given, const std::vector<std::string>& streamed,
                          Side& side) {
  side.ranged = side.profile->has_ranges() && side.type->kind == Kind::kInteger;
  absl::Status status;
  ForEachArray(given, [&](const char* field, const auto& values) {
    const bool beside =
        !streamed.empty() && std::ranges::count(streamed, absl::StrCat(side.name, ".", field));
    if (beside && !values.empty()) {
      status.Update(Invalid(side.name, ".", field,
                            " is both in the header and streamed; give one or the other"));
    } else if (beside || !values.empty()) {
      status.Update(PlanSupply(field, beside ? Supply::kStreamed : Supply::kInline, side));
    }
  });
  if (side.ranged && (side.scale == Supply::kAbsent) != (side.offset == Supply::kAbsent)) {
    status.Update(Invalid(side.name, ".min and max go together, but only one is given"));
  }
  return status;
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
  if (side.ranged) return NotFor(side, "clamp", "takes none under this profile");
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
  const bool only_symmetric = side.profile->scaling == Scaling::kWeightType;
  side.symmetric =
      target.symmetric.value_or(only_symmetric || !(type.is_unsigned() || side.ranged));
  if (side.ranged) {
    side.offset = Supply::kComputed;
    return absl::OkStatus();
  }
  if (!side.symmetric && (type.kind != Kind::kInteger || side.multiplier || only_symmetric)) {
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

Rounding ChooseRounding(const Granularity& granularity, const Side& side) {
  const Profile& profile = *side.profile;
  if (side.type->kind == Kind::kNf4) return Rounding::kMultiplyEven;
  if (profile.scaling == Scaling::kWeightType) {
    if (side.scale_type == ScaleType::kFloat16) return Rounding::kDivideFloat16;
    if (side.scale_type == ScaleType::kBfloat16) return Rounding::kDivideBfloat16;
  }
  return IsSet(granularity) ? profile.rounding_per_group.value_or(profile.rounding)
                            : profile.rounding;
}

}  // namespace

absl::StatusOr<Side> PlanSource(const Encoding& source, const std::vector<std::string>& streamed,
                                const std::string& lent_profile) {
  Side side;
  side.name = "source";
  RETURN_IF_ERROR(PlanType(source.dtype, side));
  const bool borrows = source.profile.empty();
  RETURN_IF_ERROR(
      PlanProfile(borrows ? "target" : side.name, borrows ? lent_profile : source.profile, side));
  RETURN_IF_ERROR(PlanSupplies(source.parameters, streamed, side));
  RETURN_IF_ERROR(PlanScaleType(source.scale_dtype, side));
  return side;
}

absl::StatusOr<Side> PlanTarget(const Encoding& target, const Encoding& source,
                                const std::vector<std::string>& streamed, bool cast) {
  Side side;
  side.name = "target";
  side.is_target = true;
  RETURN_IF_ERROR(PlanType(target.dtype, side));
  const Type& type = *side.type;
  // Only integers have rules that differ between runtimes.
  const bool inherits =
      target.profile.empty() && (type.kind == Kind::kInteger || type.kind == Kind::kFloat);
  RETURN_IF_ERROR(PlanProfile(inherits ? "source" : side.name,
                              inherits ? source.profile : target.profile, side));
  RETURN_IF_ERROR(PlanSupplies(target.parameters, streamed, side));
  const bool scales_as_source = side.profile->scaling == Scaling::kWeightType &&
                                target.scale_dtype.empty() && type.has_parameters() &&
                                type.block == 0 &&
                                (source.dtype == "float16" || source.dtype == "bfloat16");
  RETURN_IF_ERROR(PlanScaleType(scales_as_source ? source.dtype : target.scale_dtype, side));
  RETURN_IF_ERROR(PlanBounds(target, side));
  if (cast && type.kind != Kind::kFloat && type.kind != Kind::kMinifloat) {
    return Invalid("target.dtype is \"", target.dtype,
                   "\", but a cast needs a float type; quantize or requantize to it instead");
  }
  if (cast && side.scale != Supply::kAbsent) {
    return Invalid("target.scale is given, but a cast takes none");
  }
  if (!cast && type.has_parameters() && side.scale == Supply::kAbsent) {
    RETURN_IF_ERROR(PlanComputedScales(target, side));
  }
  side.rounding = ChooseRounding(target.granularity, side);
  return side;
}

absl::Status PlanGroups(const Granularity& given, const std::vector<Extent>& extents,
                        const Limits& limits, Side& side) {
  const Type& type = *side.type;
  if (type.block != 0) {
    RETURN_IF_ERROR(CheckFixedBlocks(given, ShapeOf(extents), side));
  } else if (IsSet(given) && (!type.has_parameters() || side.scale == Supply::kAbsent)) {
    // No values can be told from none given where there are no groups either.
    if (!type.has_parameters() || ElementsOf(extents) != 0) {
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

Encoding Resolve(const Encoding& target, const Side& side) {
  const Type& type = *side.type;
  return {.dtype = target.dtype,
          .profile = Text(side.profile->name),
          .granularity = type.block != 0 ? FixedGranularity(type) : target.granularity,
          .clamp = target.clamp,
          .symmetric = target.symmetric,
          .saturate = target.saturate,
          .scale_dtype = side.scale_type == ScaleType::kFloat32
                             ? target.scale_dtype
                             : Text(kScaleTypes[static_cast<int>(side.scale_type)])};
}

}  // namespace quantwire::kernels
