#include "quantwire/kernels/observer.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/engine/engine_impl.h"
#include "kernels/engine/errors.h"
#include "kernels/engine/float_mode.h"
#include "kernels/plan/plan.h"
#include "kernels/statistics/histogram.h"
#include "kernels/statistics/ranges.h"
#include "kernels/stream/parameter_window.h"
#include "kernels/stream/reader.h"

namespace quantwire::kernels {
namespace {

// Which of +0 and -0 a minimum or maximum keeps depends on the order of the elements.
std::vector<float> WithoutNegativeZero(std::span<const float> values) {
  std::vector<float> result(values.size());
  std::ranges::transform(values, result.begin(), [](float value) { return value + 0.0f; });
  return result;
}

}  // namespace

class Observer::Impl {
 public:
  Impl(const Engine::Impl& engine, InputPlan plan, Grouping grouping, bool range_only,
       const Limits& limits)
      : engine_(&engine),
        plan_(std::move(plan)),
        grouping_(std::move(grouping)),
        reader_(engine.loops(), plan_),
        window_(plan_.source, limits),
        ranges_(grouping_.grid) {
    if (!range_only) histogram_.emplace(grouping_.grid, engine.threads());
  }

  absl::StatusOr<size_t> Step(Bytes input) {
    RETURN_IF_ERROR(reader_.CheckRoom(input.size()));
    const Grid& grid = grouping_.grid;
    const int64_t unit = reader_.format().unit_elements;
    int64_t limit = std::min(grid.StepEnd(done_),
                             done_ + engine_->ElementsPerStep(histogram_ ? Histogram::kCost : 1));
    if (histogram_) limit = std::min(limit, done_ + histogram_->max_step());
    limit = std::min(grid.elements(), (limit + unit - 1) & -unit);
    const Reach& reach = plan_.reach();
    size_t consumed = 0;
    for (bool progress = true; progress;) {
      const View view =
          reader_.Open(input.subspan(consumed), reach.To(std::min(grid.elements(), done_ + unit)));
      const int64_t ready =
          view.end == grid.elements() ? view.end : reach.Covered(view.end) & -unit;
      // What the reader carries has been consumed, so no later step need come for it.
      const int64_t end = view.carried ? ready : std::min(ready, std::max(limit, done_));
      RETURN_IF_ERROR(window_.Require(reach.To(end)));
      const Source source{engine_->loops(), plan_.source, window_, view};
      ranges_.Add(*engine_, source, done_, end, &non_finite_);
      if (histogram_) histogram_->Add(*engine_, source, done_, end);
      progress = std::exchange(done_, end) < end;
      window_.Release(reach.From(done_));
      const size_t more = reader_.Close(reach.From(done_), end == ready);
      consumed += more;
      progress = (progress || more != 0) && (done_ < limit || done_ == grid.elements());
    }
    return consumed;
  }

  Statistics Take(int64_t most) {
    const int64_t first = taken_;
    taken_ += std::min(most, grouping_.grid.FirstGroupFrom(done_) - first);
    ranges_.Cover(taken_);
    Statistics statistics{WithoutNegativeZero(ranges_.min(first, taken_)),
                          WithoutNegativeZero(ranges_.max(first, taken_))};
    ranges_.DropBefore(taken_);
    if (histogram_) histogram_->Take(most, statistics);
    return statistics;
  }

  int64_t MemoryBound() const {
    return int64_t{sizeof(*this)} + kPlanBytes + (histogram_ ? histogram_->MemoryBound() : 0) +
           window_.MemoryBound() + plan_.source.normalization.MemoryBound() +
           reader_.MemoryBound(reader_.format().unit_elements + plan_.reach().most()) +
           ranges_.MemoryBound(*engine_);
  }

  absl::StatusOr<ObserveReport> Finish() const {
    RETURN_IF_ERROR(reader_.CheckComplete());
    RETURN_IF_ERROR(window_.RequireAll());
    return ObserveReport{.parameter_shape = grouping_.parameter_shape,
                         .count = done_,
                         .nan_count = non_finite_.nan,
                         .infinite_count = non_finite_.low + non_finite_.high};
  }

 private:
  friend class Observer;

  const Engine::Impl* engine_;
  const InputPlan plan_;
  const Grouping grouping_;
  Reader reader_;
  ParameterWindow window_;
  Ranges ranges_;
  std::optional<Histogram> histogram_;
  Tally non_finite_{};
  int64_t done_ = 0;
  int64_t taken_ = 0;
};

absl::StatusOr<Observer> Observer::Create(const Engine& engine, Observation observation,
                                          const Limits& limits) {
  const StandardFloatMode mode;
  auto& [input, granularity, range_only] = observation;
  absl::StatusOr<InputPlan> plan = PlanInput(engine.impl().loops(), input, limits);
  if (!plan.ok()) return plan.status();
  for (const std::string& name : input.streamed) {
    if (!name.starts_with("source.")) {
      return Invalid("streamed has ", Quote(name), ", but Observe has only a source");
    }
  }
  absl::StatusOr<Grouping> grouping = PlanGrouping(granularity, "", plan->ResultExtents(), limits);
  if (!grouping.ok()) return grouping.status();
  auto impl = std::make_unique<Impl>(engine.impl(), *std::move(plan), *std::move(grouping),
                                     range_only, limits);
  RETURN_IF_ERROR(impl->window_.Start(std::move(input.source.parameters)));
  return Observer(std::move(impl));
}

Observer::Observer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Observer::Observer(Observer&& other) noexcept = default;
Observer& Observer::operator=(Observer&& other) noexcept = default;
Observer::~Observer() = default;

absl::Status Observer::PushParameters(const Parameters& source) {
  const StandardFloatMode mode;
  return impl_->window_.Push(source);
}

absl::StatusOr<size_t> Observer::Step(Bytes input) {
  const StandardFloatMode mode;
  return impl_->Step(input);
}

Statistics Observer::TakeStatistics(int64_t most) {
  const StandardFloatMode mode;
  return impl_->Take(most);
}

int64_t Observer::input_left() const { return impl_->reader_.input_left(); }
int64_t Observer::MemoryBound(int64_t /*piece_size*/) const { return impl_->MemoryBound(); }
absl::StatusOr<ObserveReport> Observer::Finish() const { return impl_->Finish(); }

}  // namespace quantwire::kernels
