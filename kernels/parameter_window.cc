#include "kernels/parameter_window.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <string>
#include <utility>

#include "kernels/errors.h"
#include "kernels/scales.h"

namespace quantwire::kernels {
namespace {

// Streamed arrays may run this many times max_parameters ahead of the data.
constexpr int64_t kWindowFactor = 4;

bool Multiplies(Rounding rounding) {
  return rounding == Rounding::kMultiplyEven || rounding == Rounding::kMultiplyAway ||
         rounding == Rounding::kMultiplyAddEven || rounding == Rounding::kFusedEven;
}

bool IsFinite(float x) { return std::abs(x) <= FLT_MAX; }

bool IsPowerOfTwoScale(float scale) {
  const auto bits = std::bit_cast<uint32_t>(scale);
  return scale == 0x1p-127f || ((bits & 0x807fffff) == 0 && scale >= FLT_MIN && scale <= FLT_MAX);
}

// Names the first of a column's values in [first, end) that is not `valid`.
template <class Value, class Valid>
absl::Status CheckEach(const Side& side, const char* field, const Column<Value>& column,
                       int64_t first, int64_t end, const std::string& allowed, Valid valid) {
  const std::span<const Value> values = column.Between(first, end);
  // Without an early exit this pass vectorizes, and it is nearly always the only one.
  uint32_t faults = 0;
  for (const Value value : values) faults |= valid(value) ? 0 : 1;
  if (faults == 0) return absl::OkStatus();
  const auto fault = std::ranges::find_if_not(values, valid);
  const bool several = !column.single() && side.grid.groups() > 1;
  return Invalid(side.name, ".", field,
                 several ? absl::StrCat("[", first + (fault - values.begin()), "]") : "", " is ",
                 *fault, ", but must be ", allowed);
}

std::string Needs(const Side& side) {
  if (!side.description.empty())
    return absl::StrCat(side.description, " needs ", side.grid.groups());
  return absl::StrCat("with no ", side.name, ".axis or block_shape it needs 1");
}

}  // namespace

ParameterWindow::ParameterWindow(const Side& side, const Limits& limits)
    : side_(&side),
      max_parameters_(limits.max_parameters),
      derives_for_encoding_(side.is_target && (side.type->kind == Kind::kMx ||
                                               (Multiplies(side.rounding) && !side.multiplier))) {}

absl::Status ParameterWindow::Start(Parameters given) {
  const Side& side = *side_;
  if (side.scale == Supply::kAbsent) {
    scale_ = derived_ = {{1}, true};
  } else if (side.scale == Supply::kInline) {
    scale_ = {std::move(given.*side.scale_field()), false};
    RETURN_IF_ERROR(CheckInlineCount(side.scale_name(), scale_.end(), false));
    RETURN_IF_ERROR(AdmitScales(0, scale_.end()));
  }
  if (side.zero_point == Supply::kAbsent) {
    zero_point_ = {{side.computed() ? SymmetricZeroPoint(side) : 0}, true};
  } else if (side.zero_point == Supply::kInline) {
    const int64_t count = std::ssize(given.zero_point);
    zero_point_ = {std::move(given.zero_point), count == 1};
    RETURN_IF_ERROR(CheckInlineCount("zero_point", count, true));
    RETURN_IF_ERROR(AdmitZeroPoints(0, count));
  }
  if (side.offset == Supply::kInline) {
    const int64_t count = std::ssize(given.*side.offset_field());
    offset_ = {std::move(given.*side.offset_field()), count == 1 && !side.ranged};
    RETURN_IF_ERROR(CheckInlineCount(side.offset_name(), count, !side.ranged));
    RETURN_IF_ERROR(AdmitOffsets(0, count));
  }
  RETURN_IF_ERROR(AdmitRanges());
  Release(0);
  return absl::OkStatus();
}

absl::Status ParameterWindow::Push(const Parameters& more) {
  const Side& side = *side_;
  RETURN_IF_ERROR(CheckStreamed(more));
  const auto append = [&](const char* field, auto& column, const auto& values, auto admit) {
    if (values.empty()) return absl::OkStatus();
    const int64_t first = column.end();
    RETURN_IF_ERROR(CheckPushed(field, first + std::ssize(values)));
    column.DropBefore(released_);
    column.Append(values);
    return (this->*admit)(first, column.end());
  };
  RETURN_IF_ERROR(
      append(side.scale_name(), scale_, more.*side.scale_field(), &ParameterWindow::AdmitScales));
  RETURN_IF_ERROR(
      append("zero_point", zero_point_, more.zero_point, &ParameterWindow::AdmitZeroPoints));
  RETURN_IF_ERROR(append(side.offset_name(), offset_, more.*side.offset_field(),
                         &ParameterWindow::AdmitOffsets));
  return AdmitRanges();
}

absl::Status ParameterWindow::Require(int64_t position) const {
  return CheckArrived(side_->grid.EndGroupBefore(position), "the data so far");
}

absl::Status ParameterWindow::RequireAll() const {
  return CheckArrived(side_->grid.groups(), "the tensor");
}

void ParameterWindow::Release(int64_t position) {
  released_ = side_->grid.FirstGroupFrom(position);
  // Arrays from the header never grow, so nothing is gained by moving them.
  if (side_->computed() || side_->scale == Supply::kStreamed) {
    const int64_t unused = side_->computed() ? std::min(released_, taken_) : released_;
    scale_.DropBefore(unused);
    derived_.DropBefore(unused);
    zero_point_.DropBefore(unused);
    if (side_->ranged) offset_.DropBefore(unused);
  }
}

void ParameterWindow::Reserve(int64_t end_group) {
  scale_.GrowTo(end_group);
  if (side_->ranged) offset_.GrowTo(end_group);
  zero_point_.GrowTo(end_group);
  if (derives()) derived_.GrowTo(end_group);
}

void ParameterWindow::Compute(int64_t first_group, std::span<const float> min,
                              std::span<const float> max) {
  ComputeScales(*side_, first_group, min, max, ArraysAt(first_group));
  Derive(first_group, first_group + std::ssize(min));
}

Parameters ParameterWindow::Take(int64_t max_groups) {
  const Grid& grid = side_->grid;
  if (!side_->computed()) return {};
  if (grid.elements() == 0) {
    // No data will ever make these groups, so they are made as they are asked for.
    const std::vector<float> zeros(std::min(max_groups, grid.groups() - taken_));
    Reserve(taken_ + std::ssize(zeros));
    Compute(taken_, zeros, zeros);
  }
  const int64_t first = taken_;
  taken_ += std::min(max_groups, scale_.end() - first);
  if (taken_ == first) return {};
  return AsParameters(*side_, ArraysAt(first), taken_ - first, first == 0);
}

Arrays ParameterWindow::ArraysAt(int64_t group) {
  return {scale_.At(group), zero_point_.At(group), side_->ranged ? offset_.At(group) : nullptr};
}

int64_t ParameterWindow::MemoryBound(int64_t computed_groups) const {
  const int64_t groups = side_->grid.groups();
  const auto values = [&](Supply supply, int64_t held) {
    if (supply != Supply::kStreamed && supply != Supply::kComputed) return held;
    // As many again may wait to be dropped, or lie in a vector's spare capacity.
    const bool streamed = supply == Supply::kStreamed;
    return 2 * std::min(groups, streamed ? kWindowFactor * max_parameters_ : computed_groups);
  };
  return int64_t{sizeof(float)} *
         ((derives() ? 2 : 1) * values(side_->scale, scale_.end()) +
          values(side_->zero_point, zero_point_.end()) + values(side_->offset, offset_.end()));
}

absl::Status ParameterWindow::CheckInlineCount(const char* field, int64_t count,
                                               bool one_for_all) const {
  const Side& side = *side_;
  if (count != side.grid.groups() && !(one_for_all && count == 1)) {
    return Invalid(side.name, ".", field, " has ", count, count == 1 ? " value" : " values",
                   ", but ", Needs(side));
  }
  if (count <= max_parameters_) return absl::OkStatus();
  return LimitError("max_parameters",
                    absl::StrCat(side.name, ".", field, " has ", count,
                                 " values in the header, but max_parameters is ", max_parameters_,
                                 "; stream them beside the data"));
}

absl::Status ParameterWindow::CheckStreamed(const Parameters& more) const {
  const Side& side = *side_;
  absl::Status status;
  ForEachArray(more, [&](const char* field, const auto& values) {
    const auto is = [&](std::string_view name, Supply supply) {
      return name == field && supply == Supply::kStreamed;
    };
    if (values.empty() || is(side.scale_name(), side.scale) || is("zero_point", side.zero_point) ||
        is(side.offset_name(), side.offset)) {
      return;
    }
    status.Update(
        Invalid(side.name, ".", field, " arrived beside the data, but streamed does not name it"));
  });
  return status;
}

absl::Status ParameterWindow::CheckPushed(const char* field, int64_t end) const {
  const Side& side = *side_;
  if (end > side.grid.groups()) {
    return Invalid(side.name, ".", field, " has reached ", end, " values, but ", Needs(side));
  }
  if ((end - released_ - 1) / kWindowFactor < max_parameters_) return absl::OkStatus();
  return LimitError("max_parameters",
                    absl::StrCat(side.name, ".", field, " is ", end - released_,
                                 " values ahead of the data, but may be at most ", kWindowFactor,
                                 " times max_parameters, which is ", max_parameters_));
}

absl::Status ParameterWindow::CheckArrived(int64_t end_group, const char* when) const {
  const Side& side = *side_;
  const auto check = [&](const char* field, Supply supply, int64_t arrived) {
    if (supply != Supply::kStreamed || arrived >= end_group) return absl::OkStatus();
    return Invalid(side.name, ".", field, " has had ", arrived, " values, but ", when, " needs ",
                   end_group, "; send them no later than their data");
  };
  RETURN_IF_ERROR(check(side.scale_name(), side.scale, scale_.end()));
  RETURN_IF_ERROR(check("zero_point", side.zero_point, zero_point_.end()));
  return check(side.offset_name(), side.offset, offset_.end());
}

absl::Status ParameterWindow::AdmitScales(int64_t first, int64_t end) {
  const Side& side = *side_;
  const auto check = [&](const char* allowed, auto valid) {
    return CheckEach(side, side.scale_name(), scale_, first, end, allowed, valid);
  };
  if (side.ranged) return check("finite", IsFinite);
  if (side.type->kind == Kind::kMx) {
    RETURN_IF_ERROR(check("a power of two from 2^-127 to 2^127", IsPowerOfTwoScale));
  } else if (side.type->kind == Kind::kNf4) {
    RETURN_IF_ERROR(
        check("finite and not negative", [](float s) { return s >= 0 && s <= FLT_MAX; }));
  } else if (side.is_target && side.profile->positive_scale) {
    RETURN_IF_ERROR(check("finite and above zero under this profile",
                          [](float s) { return s > 0 && s <= FLT_MAX; }));
  } else if (side.multiplier && !side.is_target) {
    RETURN_IF_ERROR(check("finite, and so must its reciprocal", [](float m) {
      return std::abs(m) <= FLT_MAX && std::abs(1 / m) <= FLT_MAX;
    }));
  } else {
    RETURN_IF_ERROR(check("finite and not zero", [](float s) {
      // One comparison of the bits, so that the pass vectorizes.
      return (std::bit_cast<uint32_t>(s) & 0x7fffffff) - 1 < std::bit_cast<uint32_t>(FLT_MAX);
    }));
  }
  if (side.scale_type == ScaleType::kFloat16 || side.scale_type == ScaleType::kBfloat16) {
    float* scale = scale_.At(first);
    for (int64_t i = 0; i < end - first; ++i) scale[i] = RoundScale(side.scale_type, scale[i]);
  }
  if (derives()) {
    derived_.DropBefore(side.scale == Supply::kStreamed ? released_ : 0);
    derived_.GrowTo(end);
  }
  Derive(first, end);
  return absl::OkStatus();
}

absl::Status ParameterWindow::AdmitZeroPoints(int64_t first, int64_t end) const {
  const Type& type = *side_->type;
  const bool has_one = type.kind == Kind::kInteger && !side_->profile->stores_multiplier;
  const int32_t low = has_one ? type.low : 0;
  const int32_t high = has_one ? type.high : 0;
  const std::string name(type.name);
  return CheckEach(*side_, "zero_point", zero_point_, first, end,
                   has_one ? absl::StrCat("from ", low, " to ", high, " for ", name)
                           : absl::StrCat("0: ", name, " has none under this profile"),
                   [&](int32_t zero) { return std::clamp(zero, low, high) == zero; });
}

absl::Status ParameterWindow::AdmitOffsets(int64_t first, int64_t end) const {
  return CheckEach(*side_, side_->offset_name(), offset_, first, end, "finite", IsFinite);
}

// Checks the groups that now have both their ends.
absl::Status ParameterWindow::AdmitRanges() {
  if (!side_->ranged || side_->computed()) return absl::OkStatus();
  const int64_t end = std::min(scale_.end(), offset_.end());
  for (int64_t i = std::max(std::exchange(ranges_admitted_, end), released_); i < end; ++i) {
    const float min = *offset_.At(i);
    const float max = *scale_.At(i);
    if (min > max || !IsFinite(max - min)) {
      return Invalid(side_->name, ".min[", i, "] is ", min, " and max is ", max,
                     ", but they must be in order, with a finite difference");
    }
  }
  return absl::OkStatus();
}

void ParameterWindow::Derive(int64_t first, int64_t end) {
  if (!derives()) return;
  const std::span<const float> scale = scale_.Between(first, end);
  float* derived = derived_.At(first);
  if (side_->type->kind == Kind::kMx) {
    // torchao divides by no less than the smallest normal number.
    std::ranges::transform(scale, derived, [](float s) { return std::max(s, FLT_MIN); });
  } else {
    const float floor = side_->type->kind == Kind::kNf4 ? kNf4ScaleFloor : -FLT_MAX;
    std::ranges::transform(scale, derived, [=](float s) { return 1 / std::max(s, floor); });
  }
}

}  // namespace quantwire::kernels
