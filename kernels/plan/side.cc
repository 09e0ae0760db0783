#include "kernels/plan/side.h"

#include <algorithm>
#include <cfloat>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/engine/errors.h"
#include "kernels/plan/names.h"
#include "kernels/plan/scales.h"

namespace quantwire::kernels {
namespace {

// In the order of ScaleType.
constexpr std::string_view kScaleTypes[] = {"float32", "float16", "bfloat16", "float8_e8m0fnu",
                                            "float8_e4m3fn"};

// Any stored scale can be divided by this, and stay finite.
constexpr float kLeastTensorScale = 0x1p-119f;

bool IsSet(const Granularity& granularity) {
  return granularity.axis || granularity.block_size || !granularity.block_shape.empty();
}

absl::Status NotFor(const Side& side, const char* field, const std::string& reason) {
  return Invalid(side.name, ".", field, " is given, but ", Text(side.format->name), " ", reason);
}

absl::Status PlanFormat(const Loops& loops, const std::string& dtype, Side& side) {
  side.format = FormatCalled(loops, dtype);
  if (side.format == nullptr) {
    const auto add_name = [](std::string* out, const Format& format) { out->append(format.name); };
    return Invalid(side.name, ".dtype is ", Quote(dtype),
                   ", but must be one of: ", absl::StrJoin(FormatsOf(loops), ", ", add_name));
  }
  if (side.is_target && side.format->encoder == nullptr) {
    return Invalid("target.dtype is \"", dtype, "\", which can only be a source");
  }
  return absl::OkStatus();
}

absl::Status PlanProfile(const char* owner, const std::string& typed, Side& side) {
  const std::string name = CanonicalProfile(typed);
  side.profile = name.empty() ? kProfiles : std::ranges::find(kProfiles, name, &Profile::name);
  if (side.profile != std::end(kProfiles)) {
    if (side.profile->scaling == Scaling::kWeightType && side.format->in_checkpoints != nullptr) {
      side.format = side.format->in_checkpoints;
    }
    return absl::OkStatus();
  }
  if (name == "tflite") {
    return Invalid(owner, ".profile is ", Quote(typed),
                   ", which has two rules: give \"xnnpack\" for a default interpreter, which "
                   "delegates to XNNPACK, or \"litert\" for its reference kernels");
  }
  const auto add_name = [](std::string* out, const Profile& profile) { out->append(profile.name); };
  return Invalid(owner, ".profile is ", Quote(typed),
                 ", but must be one of: ", absl::StrJoin(kProfiles, ", ", add_name));
}

absl::Status PlanScaleType(const std::string& name, Side& side) {
  const ScaleRule* rule = side.format->scales;
  if (rule == nullptr || side.ranged) {
    if (name.empty()) return absl::OkStatus();
    return NotFor(side, "scale_dtype",
                  side.ranged ? "takes no scale under this profile" : "takes no scale");
  }
  const std::span allowed(kScaleTypes + static_cast<int>(rule->first_type),
                          kScaleTypes + static_cast<int>(rule->last_type) + 1);
  const auto found =
      name.empty() ? allowed.begin() : std::ranges::find(allowed, CanonicalType(name));
  if (found == allowed.end()) {
    const auto add_name = [](std::string* out, std::string_view each) { out->append(each); };
    return Invalid(side.name, ".scale_dtype is ", Quote(name), ", but ", Text(side.format->name),
                   " allows: ", absl::StrJoin(allowed, ", ", add_name));
  }
  side.scale_type = static_cast<ScaleType>(&*found - kScaleTypes);
  return absl::OkStatus();
}

// Fails unless the format and the profile have a use for an array.
absl::Status CheckTakes(Array array, const Side& side) {
  const Format& format = *side.format;
  const char* field = NameOf(array);
  if (format.has_headers()) return NotFor(side, field, "holds its own");
  if (!format.has_parameters() || (array == Array::kOffset && format.block != 0)) {
    return NotFor(side, field, "takes none");
  }
  if (side.ranged != (array == Array::kMin || array == Array::kMax) ||
      (array == Array::kMultiplier && !side.profile->stores_multiplier)) {
    const char* hint = array == Array::kMultiplier
                           ? "a scale; a multiplier is for \"ncnn\""
                           : "a scale; min and max are for \"faiss\" and \"sentence-transformers\"";
    return Invalid(side.name, ".", field, " is given, but profile \"", Text(side.profile->name),
                   "\" takes ", side.ranged ? "min and max" : hint);
  }
  return absl::OkStatus();
}

absl::Status PlanTensorScale(const std::vector<float>& given, Side& side) {
  if (!side.format->has_tensor_scale()) {
    return given.empty() ? absl::OkStatus() : NotFor(side, "tensor_scale", "takes none");
  }
  if (given.empty()) {
    side.computes_tensor_scale = side.is_target;
    if (!side.scaled()) return absl::OkStatus();
    return Invalid(side.name, ".tensor_scale is missing, but the scales of ",
                   Text(side.format->name), " mean nothing without it");
  }
  if (given.size() != 1) {
    return Invalid(side.name, ".tensor_scale has ", given.size(), " values, but needs 1");
  }
  side.terms.tensor_scale = given[0];
  if (given[0] >= kLeastTensorScale && given[0] <= FLT_MAX) return absl::OkStatus();
  return Invalid(side.name, ".tensor_scale is ", given[0],
                 ", but must be finite and at least 2^-119");
}

absl::Status PlanSupplies(const Parameters& given, const std::vector<std::string>& streamed,
                          Side& side) {
  side.ranged = side.profile->has_ranges() && side.format->integer;
  absl::Status status;
  const auto plan = [&](Array array, const auto& values, Supply& supply) {
    const bool beside = !streamed.empty() &&
                        std::ranges::count(streamed, absl::StrCat(side.name, ".", NameOf(array)));
    if (beside && !values.empty()) {
      status.Update(Invalid(side.name, ".", NameOf(array),
                            " is both in the header and streamed; give one or the other"));
    } else if (beside || !values.empty()) {
      supply = beside ? Supply::kStreamed : Supply::kInline;
      status.Update(CheckTakes(array, side));
    }
  };
  ForEachArray(plan, given, side.supply);
  RETURN_IF_ERROR(status);
  if (side.supply.scale != Supply::kAbsent && side.has_multiplier()) {
    return Invalid(side.name, ".scale and multiplier are both given; give one or the other");
  }
  if ((side.supply.min == Supply::kAbsent) != (side.supply.max == Supply::kAbsent)) {
    return Invalid(side.name, ".min and max go together, but only one is given");
  }
  return PlanTensorScale(given.tensor_scale, side);
}

// The groups of a format that fixes its blocks.
Granularity FixedGranularity(const Format& format) {
  if (!format.has_parameters()) return {};
  if (format.flat) return {.block_size = format.block};
  return {.axis = -1, .block_size = format.block};
}

absl::Status CheckFixedBlocks(const Granularity& given, const std::vector<int64_t>& shape,
                              const Side& side) {
  const Format& format = *side.format;
  const bool flat = format.flat;
  const bool last_axis = given.axis == -1 || given.axis == std::ssize(shape) - 1;
  if ((given.axis && (flat || !last_axis)) ||
      given.block_size.value_or(format.block) != format.block || !given.block_shape.empty()) {
    return Invalid(side.name, ".axis, block_size or block_shape is given, but ", Text(format.name),
                   " always has blocks of ", format.block,
                   flat ? " over the flattened tensor" : " along the last axis");
  }
  if (!flat && (shape.empty() || shape.back() % format.block != 0)) {
    return Invalid(side.name, ".dtype ", Text(format.name),
                   " needs a last axis that is a multiple of ", format.block, ", but the shape is ",
                   Show(shape));
  }
  return absl::OkStatus();
}

absl::Status PlanBounds(const Encoding& target, Side& side) {
  const Format& format = *side.format;
  side.lowest = side.profile->narrow_int8 ? std::max(format.low, -format.high) : format.low;
  side.bounds = {.low = side.lowest,
                 .high = format.high,
                 .nan_to_lowest = side.profile->nan_to_lowest,
                 .saturate = target.saturate.value_or(true),
                 .middle = SymmetricZeroPoint(side)};
  if (!side.bounds.saturate && !format.saturates_by_choice) {
    return Invalid(
        "target.saturate is false, but only the float8 types can overflow to NaN or "
        "infinity, and the type is ",
        Text(format.name));
  }
  if (!target.clamp) return absl::OkStatus();
  if (!format.integer) return NotFor(side, "clamp", "is not an integer type");
  if (side.ranged) return NotFor(side, "clamp", "takes none under this profile");
  const auto [low, high] = *target.clamp;
  if (low > high || low < format.low || high > format.high || high < side.lowest) {
    return Invalid("target.clamp is [", low, ", ", high, "], but must be an ordered range within ",
                   side.lowest, " to ", format.high);
  }
  side.bounds.low = std::max(low, side.lowest);
  side.bounds.high = high;
  return absl::OkStatus();
}

absl::Status PlanComputedScales(const Encoding& target, Side& side) {
  const Format& format = *side.format;
  // A float32 scale cannot put a range's end on the last of so many codes.
  if (format.integer && format.high > 1 << 24) {
    return Invalid("target.scale is missing, but ", Text(format.name),
                   " needs one: that of a bias is its input's scale times its weights'");
  }
  PerArray<Supply>& supply = side.supply;
  side.computed = true;
  const bool for_weights = side.profile->scaling == Scaling::kWeightType;
  side.symmetric = target.symmetric.value_or(for_weights || !(format.is_unsigned() || side.ranged));
  if (side.ranged) {
    supply.min = supply.max = Supply::kComputed;
    return absl::OkStatus();
  }
  (side.profile->stores_multiplier ? supply.multiplier : supply.scale) = Supply::kComputed;
  if (!side.symmetric && (!format.integer || side.has_multiplier())) {
    return Invalid("target.symmetric is false, but ", Text(format.name), " under \"",
                   Text(side.profile->name), "\" has no zero point");
  }
  const bool agrees =
      side.symmetric && target.parameters.zero_point == std::vector{SymmetricZeroPoint(side)};
  if (side.shifts() || (supply.zero_point != Supply::kAbsent && !agrees)) {
    return Invalid("target.", side.shifts() ? "offset" : "zero_point",
                   " is given without a scale; give both, or neither to have them computed");
  }
  supply.zero_point = side.symmetric ? Supply::kAbsent : Supply::kComputed;
  return absl::OkStatus();
}

// A block format rounds in the source's type. The others round in that of their scales, which is
// the source's unless another is given.
void PlanWeightType(const Encoding& target, const Encoding& source, Side& side) {
  const std::string dtype = CanonicalType(source.dtype);
  if (dtype == "float16") side.terms.weights = ScaleType::kFloat16;
  if (dtype == "bfloat16") side.terms.weights = ScaleType::kBfloat16;
  if (!side.format->has_parameters() || side.format->block != 0) return;
  if (target.scale_dtype.empty()) side.scale_type = side.terms.weights;
  side.terms.weights = side.scale_type;
}

Rounding ChooseRounding(const Encoding& target, const Side& side) {
  const Profile& profile = *side.profile;
  const ScaleRule* rule = side.format->scales;
  if (rule != nullptr && rule->multiplies) return Rounding::kMultiplyEven;
  if (profile.scaling == Scaling::kWeightType) {
    using enum Rounding;
    // By ScaleType.
    constexpr Rounding kPlain[] = {kDivideEven, kDivideFloat16, kDivideBfloat16};
    constexpr Rounding kAdding[] = {kDivideAddEven, kDivideAddFloat16, kDivideAddBfloat16};
    const bool adds = side.format->integer && !target.symmetric.value_or(true);
    return (adds ? kAdding : kPlain)[static_cast<int>(side.terms.weights)];
  }
  return IsSet(target.granularity) ? profile.rounding_per_group.value_or(profile.rounding)
                                   : profile.rounding;
}

}  // namespace

bool Side::streams() const {
  bool any = false;
  ForEachArray([&](Array, Supply each) { any |= each == Supply::kStreamed; }, supply);
  return any;
}

const Format* FormatCalled(const Loops& loops, const std::string& name) {
  const Format* format = FindFormat(loops, name);
  return format != nullptr ? format : FindFormat(loops, CanonicalType(name));
}

absl::StatusOr<Side> PlanSource(const Loops& loops, const Encoding& source,
                                const std::vector<std::string>& streamed,
                                const std::string& lent_profile) {
  Side side;
  side.name = "source";
  RETURN_IF_ERROR(PlanFormat(loops, source.dtype, side));
  const bool borrows = source.profile.empty();
  RETURN_IF_ERROR(
      PlanProfile(borrows ? "target" : side.name, borrows ? lent_profile : source.profile, side));
  RETURN_IF_ERROR(PlanSupplies(source.parameters, streamed, side));
  RETURN_IF_ERROR(PlanScaleType(source.scale_dtype, side));
  return side;
}

absl::StatusOr<Side> PlanTarget(const Loops& loops, const Encoding& target, const Encoding& source,
                                const std::vector<std::string>& streamed, bool cast) {
  Side side;
  side.name = "target";
  side.is_target = true;
  RETURN_IF_ERROR(PlanFormat(loops, target.dtype, side));
  const Format& format = *side.format;
  // Only integers have rules that differ between runtimes.
  const bool inherits = target.profile.empty() && (format.integer || format.is_plain_float());
  RETURN_IF_ERROR(PlanProfile(inherits ? "source" : side.name,
                              inherits ? source.profile : target.profile, side));
  RETURN_IF_ERROR(PlanSupplies(target.parameters, streamed, side));
  RETURN_IF_ERROR(PlanScaleType(target.scale_dtype, side));
  if (side.profile->scaling == Scaling::kWeightType) PlanWeightType(target, source, side);
  RETURN_IF_ERROR(PlanBounds(target, side));
  if (cast && !format.castable) {
    return Invalid("target.dtype is \"", target.dtype,
                   "\", but a cast needs a float type; quantize or requantize to it instead");
  }
  if (cast && side.scaled()) {
    return Invalid("target.scale is given, but a cast takes none");
  }
  if (!cast && format.has_parameters() && !side.scaled()) {
    RETURN_IF_ERROR(PlanComputedScales(target, side));
  }
  side.rounding = ChooseRounding(target, side);
  return side;
}

absl::Status PlanGroups(const Granularity& given, const std::vector<Extent>& extents,
                        const Limits& limits, Side& side) {
  const Format& format = *side.format;
  if (format.block != 0) {
    RETURN_IF_ERROR(CheckFixedBlocks(given, ShapeOf(extents), side));
  } else if (IsSet(given) && (!format.has_parameters() || !side.scaled())) {
    // No values can be told from none given where there are no groups either.
    if (!format.has_parameters() || ElementsOf(extents) != 0) {
      return Invalid(side.name, ".axis, block_size or block_shape is given, but there is no scale");
    }
  }
  const std::string prefix = absl::StrCat(side.name, ".");
  absl::StatusOr<Grouping> grouping;
  Extent flat;
  for (const Extent& extent : extents) flat = {flat.full * extent.full, 0, flat.size * extent.size};
  if (format.flat && flat.size != flat.full) {
    if (extents.back().full % format.block != 0) {
      return Invalid("begin or size slices ", Text(format.name), " of shape ",
                     Show(ShapeOf(extents)), ", but that needs a last axis that is a multiple of ",
                     format.block);
    }
    grouping = PlanGrouping({.axis = -1, .block_size = format.block}, prefix, extents, limits);
  } else if (format.flat) {
    grouping = PlanGrouping({.axis = 0, .block_size = format.block}, prefix, {flat}, limits);
  } else {
    grouping =
        PlanGrouping(format.block != 0 ? FixedGranularity(format) : given, prefix, extents, limits);
  }
  if (!grouping.ok()) return grouping.status();
  static_cast<Grouping&>(side) = *std::move(grouping);
  return absl::OkStatus();
}

Encoding Resolve(const Encoding& target, const Side& side) {
  const Format& format = *side.format;
  return {.dtype = Text(format.name),
          .profile = Text(side.profile->name),
          .granularity = format.block != 0 ? FixedGranularity(format) : target.granularity,
          .clamp = target.clamp,
          .symmetric = target.symmetric,
          .saturate = target.saturate,
          .scale_dtype = side.scale_type == ScaleType::kFloat32 && target.scale_dtype.empty()
                             ? ""
                             : Text(kScaleTypes[static_cast<int>(side.scale_type)])};
}

}  // namespace quantwire::kernels
