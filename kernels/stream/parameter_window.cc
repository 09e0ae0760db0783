#include "kernels/stream/parameter_window.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <span>
#include <string>
#include <utility>

#include "kernels/engine/errors.h"
#include "kernels/plan/scales.h"

namespace quantwire::kernels {
namespace {

// Streamed arrays may run this many times max_parameters ahead of the data.
constexpr int64_t kWindowFactor = 4;

bool Multiplies(Rounding rounding) {
  return rounding == Rounding::kMultiplyEven || rounding == Rounding::kMultiplyAway ||
         rounding == Rounding::kMultiplyAddEven || rounding == Rounding::kFusedEven;
}

// No code is more than 2^32 steps from zero, so smaller parameters cannot decode one as infinity.
constexpr float kHugeParameter = 0x1p95f;

bool IsFinite(float x) { return std::abs(x) <= FLT_MAX; }

bool OneStandsForAll(Array array) { return array == Array::kZeroPoint || array == Array::kOffset; }

// Whether a column moves along with the data. Those from the header never grow, and so stay whole.
bool Slides(Supply supply) { return supply == Supply::kStreamed || supply == Supply::kComputed; }

// Without an early exit this pass vectorizes.
template <class Value, class Holds>
bool HoldsForAll(std::span<const Value> values, Holds holds) {
  uint32_t faults = 0;
  for (const Value value : values) faults |= holds(value) ? 0 : 1;
  return faults == 0;
}

// Names the first of a column's values from `first` on that is not `valid`.
template <class Value, class Valid>
absl::Status NameFault(const Side& side, Array array, const Column<Value>& column, int64_t first,
                       const std::string& allowed, Valid valid) {
  const std::span<const Value> values = column.Between(first, column.end());
  const auto fault = std::ranges::find_if_not(values, valid);
  const bool several = !column.single() && side.grid.groups() > 1;
  return Invalid(side.name, ".", NameOf(array),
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
    : side_(&side), max_parameters_(limits.max_parameters) {
  const int64_t groups = side.grid.groups();
  const auto most = [&](Supply supply) {
    if (supply == Supply::kComputed) return side.grid.GroupsPerStep();
    return supply == Supply::kStreamed
               ? std::min(groups, kWindowFactor * std::min(groups, max_parameters_))
               : 0;
  };
  const auto size = [&]<class Value>(Array, Supply supply, Column<Value>& column) {
    column = Column<Value>(most(supply));
  };
  ForEachArray(size, side.supply, columns_);
  if (!side.scaled() || side.ranged) return;
  const ScaleRule& rule = *side.format->scales;
  derives_for_decoding_ = side.has_multiplier() || side.format->has_tensor_scale();
  derives_for_encoding_ =
      side.is_target && !side.has_multiplier() &&
      (Multiplies(side.rounding) || rule.floor > 0 || side.format->has_tensor_scale());
  if (derives()) derived_ = scale_or_multiplier();
}

absl::Status ParameterWindow::Start(Parameters given) {
  const Side& side = *side_;
  if (!side.scaled() || side.ranged) columns_.scale = {{1}, true};
  if (side.supply.zero_point == Supply::kAbsent) {
    columns_.zero_point = {{side.computed ? SymmetricZeroPoint(side) : 0}, true};
  }
  absl::Status status;
  const auto start = [&](Array array, Supply supply, auto& values, auto& column) {
    if (supply != Supply::kInline || !status.ok()) return;
    const int64_t count = std::ssize(values);
    column = {std::move(values), count == 1 && OneStandsForAll(array)};
    status = CheckInlineCount(array, count);
    if (status.ok()) status = Admit(array, column, 0);
  };
  ForEachArray(start, side.supply, given, columns_);
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(AdmitRanges());
  Release(0);
  return absl::OkStatus();
}

void ParameterWindow::Restart() {
  const auto restart = [](Array, Supply supply, auto& column) {
    if (Slides(supply)) column.Restart(0);
  };
  ForEachArray(restart, side_->supply, columns_);
  if (Slides(side_->supply.scale) || Slides(side_->supply.multiplier)) derived_.Restart(0);
  reserved_ = taken_ = ranges_admitted_ = 0;
  Release(0);
}

absl::Status ParameterWindow::Push(const Parameters& more) {
  if (!more.tensor_scale.empty()) {
    return Invalid(side_->name, ".tensor_scale arrived beside the data, but belongs in the header");
  }
  absl::Status status;
  const auto append = [&](Array array, Supply supply, const auto& values, auto& column) {
    if (values.empty() || !status.ok()) return;
    const int64_t first = column.end();
    status = CheckPushed(array, supply, first + std::ssize(values));
    if (!status.ok()) return;
    column.Append(values);
    status = Admit(array, column, first);
  };
  ForEachArray(append, side_->supply, more, columns_);
  RETURN_IF_ERROR(status);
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
  const int64_t unused = side_->computed ? std::min(released_, taken_) : released_;
  ForEachArray([&](Array, auto& column) { column.DropBefore(unused); }, columns_);
  derived_.DropBefore(unused);
}

void ParameterWindow::Reserve(int64_t end_group) {
  const auto grow = [&](Array, Supply supply, auto& column) {
    if (supply == Supply::kComputed) column.GrowTo(end_group);
  };
  ForEachArray(grow, side_->supply, columns_);
  if (derives()) derived_.GrowTo(end_group);
  reserved_ = std::max(reserved_, end_group);
}

void ParameterWindow::Compute(int64_t first_group, std::span<const float> min,
                              std::span<const float> max) {
  Computed out;
  const auto point = [&](Array, Supply supply, auto& column, auto*& values) {
    if (supply == Supply::kComputed) values = column.At(first_group);
  };
  ForEachArray(point, side_->supply, columns_, out);
  ComputeScales(*side_, first_group, min, max, out);
  Derive(first_group, first_group + std::ssize(min));
}

Parameters ParameterWindow::Take(int64_t max_groups) {
  const Grid& grid = side_->grid;
  if (!side_->computed) return {};
  if (grid.elements() == 0) {
    // No data will ever make these groups, so they are made as they are asked for.
    const std::vector<float> zeros(std::min(max_groups, grid.groups() - taken_));
    Reserve(taken_ + std::ssize(zeros));
    Compute(taken_, zeros, zeros);
  }
  const int64_t first = taken_;
  taken_ += std::min(max_groups, reserved_ - first);
  Parameters taken;
  if (taken_ == first) return taken;
  const auto take = [&](Array, Supply supply, auto& column, auto& values) {
    if (supply == Supply::kComputed) values = column.Take(first, taken_, released_);
  };
  ForEachArray(take, side_->supply, columns_, taken);
  if (first == 0) AddSharedZeroPoint(*side_, taken);
  if (first == 0 && side_->computes_tensor_scale) taken.tensor_scale = {side_->terms.tensor_scale};
  return taken;
}

int64_t ParameterWindow::MemoryBound() const {
  int64_t bytes = derived_.MemoryBound();
  ForEachArray([&](Array, const auto& column) { bytes += column.MemoryBound(); }, columns_);
  return bytes;
}

absl::Status ParameterWindow::CheckInlineCount(Array array, int64_t count) const {
  const Side& side = *side_;
  const char* field = NameOf(array);
  if (count != side.grid.groups() && !(OneStandsForAll(array) && count == 1)) {
    return Invalid(side.name, ".", field, " has ", count, count == 1 ? " value" : " values",
                   ", but ", Needs(side));
  }
  if (count <= max_parameters_) return absl::OkStatus();
  return LimitError("max_parameters",
                    absl::StrCat(side.name, ".", field, " has ", count,
                                 " values in the header, but max_parameters is ", max_parameters_,
                                 "; stream them beside the data"));
}

absl::Status ParameterWindow::CheckPushed(Array array, Supply supply, int64_t end) const {
  const Side& side = *side_;
  const char* field = NameOf(array);
  if (supply != Supply::kStreamed) {
    return Invalid(side.name, ".", field,
                   " arrived beside the data, but streamed does not name it");
  }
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
  absl::Status status;
  const auto check = [&](Array array, Supply supply, const auto& column) {
    if (supply != Supply::kStreamed || column.end() >= end_group) return;
    status.Update(Invalid(side_->name, ".", NameOf(array), " has had ", column.end(),
                          " values, but ", when, " needs ", end_group,
                          "; send them no later than their data"));
  };
  ForEachArray(check, side_->supply, columns_);
  return status;
}

absl::Status ParameterWindow::Admit(Array array, Column<float>& column, int64_t first) {
  const int64_t end = column.end();
  std::span<const float> for_decoding = column.Between(first, end);
  if (array == Array::kScale || array == Array::kMultiplier) {
    RETURN_IF_ERROR(CheckScales(array, column, first));
    RoundScales(side_->scale_type, column.At(first), end - first);
    if (derives()) derived_.GrowTo(end);
    Derive(first, end);
    for_decoding = decoding_factor().Between(first, end);
  } else if (!HoldsForAll(for_decoding, IsFinite)) {
    return NameFault(*side_, array, column, first, "finite", IsFinite);
  }
  has_huge_values_ |= !side_->is_target && !HoldsForAll(for_decoding, [](float x) {
    return std::abs(x) < kHugeParameter;
  });
  return absl::OkStatus();
}

absl::Status ParameterWindow::CheckScales(Array array, const Column<float>& column,
                                          int64_t first) const {
  const Side& side = *side_;
  const std::span<const float> values = column.Between(first, column.end());
  if (const ScaleRule& rule = *side.format->scales; rule.admits != nullptr) {
    if (!rule.admits(values.data(), std::ssize(values))) {
      return NameFault(side, array, column, first, rule.admitted,
                       [&](float s) { return rule.admits(&s, 1); });
    }
    // A zero can be read, and written by way of a floor.
    if (!side.is_target || rule.floor > 0) return absl::OkStatus();
  }
  const auto check = [&](const char* allowed, auto valid) {
    return HoldsForAll(values, valid) ? absl::OkStatus()
                                      : NameFault(side, array, column, first, allowed, valid);
  };
  if (side.is_target && side.profile->positive_scale) {
    return check("finite and above zero under this profile",
                 [](float s) { return s > 0 && s <= FLT_MAX; });
  }
  if (side.has_multiplier() && !side.is_target) {
    return check("finite, and so must its reciprocal",
                 [](float m) { return IsFinite(m) && IsFinite(1 / m); });
  }
  return check("finite and not zero", [](float s) {
    // One comparison of the bits, so that the pass vectorizes.
    return (std::bit_cast<uint32_t>(s) & 0x7fffffff) - 1 < std::bit_cast<uint32_t>(FLT_MAX);
  });
}

absl::Status ParameterWindow::Admit(Array array, const Column<int32_t>& column,
                                    int64_t first) const {
  const Format& format = *side_->format;
  const bool has_one = format.integer && !side_->profile->stores_multiplier;
  const int32_t low = has_one ? format.low : 0;
  const int32_t high = has_one ? format.high : 0;
  const auto valid = [&](int32_t zero) { return std::clamp(zero, low, high) == zero; };
  if (HoldsForAll(column.Between(first, column.end()), valid)) return absl::OkStatus();
  return NameFault(*side_, array, column, first,
                   has_one ? absl::StrCat("from ", low, " to ", high, " for ", Text(format.name))
                           : absl::StrCat("0: ", Text(format.name), " has none under this profile"),
                   valid);
}

// Checks the groups that now have both their ends.
absl::Status ParameterWindow::AdmitRanges() {
  if (!side_->ranged || side_->computed) return absl::OkStatus();
  const int64_t end = std::min(columns_.min.end(), columns_.max.end());
  for (int64_t i = std::max(std::exchange(ranges_admitted_, end), released_); i < end; ++i) {
    const float min = *columns_.min.At(i);
    const float max = *columns_.max.At(i);
    if (min > max || !IsFinite(max - min)) {
      return Invalid(side_->name, ".min[", i, "] is ", min, " and max is ", max,
                     ", but they must be in order, with a finite difference");
    }
  }
  return absl::OkStatus();
}

void ParameterWindow::Derive(int64_t first, int64_t end) {
  if (!derives()) return;
  const ScaleRule& rule = *side_->format->scales;
  const auto derive = [&](auto each) {
    std::ranges::transform(scale_or_multiplier().Between(first, end), derived_.At(first), each);
  };
  if (side_->format->has_tensor_scale()) {
    derive([whole = side_->terms.tensor_scale](float s) { return s / whole; });
  } else if (side_->has_multiplier() || Multiplies(side_->rounding)) {
    derive([floor = rule.floor](float s) { return 1 / std::max(s, floor); });
  } else {
    derive([floor = rule.floor](float s) { return std::max(s, floor); });
  }
}

}  // namespace quantwire::kernels
