#include "quantwire/kernels/converter.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kernels/convert/column_weights.h"
#include "kernels/convert/error_meter.h"
#include "kernels/convert/internals.h"
#include "kernels/convert/row_padder.h"
#include "kernels/convert/transcoder.h"
#include "kernels/engine/engine_impl.h"
#include "kernels/engine/errors.h"
#include "kernels/engine/float_mode.h"
#include "kernels/plan/plan.h"
#include "kernels/plan/scales.h"
#include "kernels/statistics/ranges.h"
#include "kernels/stream/parameter_window.h"
#include "kernels/stream/reader.h"

namespace quantwire::kernels {
namespace {

// Small bands are measured and then encoded this many elements at a time, from the cache.
constexpr int64_t kMeasuredAtOnce = 16384;

// The next stretch is fetched meanwhile, if it has no more bytes than a cache will keep.
constexpr int64_t kMaxFetchedAhead = int64_t{4} << 20;

// The smallest output holds a unit of either side, as the widest target's codes.
static_assert(Converter::kMinOutput >= kRunMultiple * sizeof(float));

std::vector<std::string> Warnings(const Plan& plan, const Tally& tally) {
  std::vector<std::string> warnings;
  const Side& target = plan.target;
  if (tally.overflow > 0) {
    warnings.push_back(absl::StrCat(
        "some finite values are too large for ", Text(target.format->name),
        target.format->castable ? " and became infinite" : " and will come back infinite or NaN",
        "; the report counts them as overflow_count"));
  }
  if (target.computed && target.grid.elements() > 0 &&
      target.grid.groups() == target.grid.elements()) {
    warnings.push_back(absl::StrCat("each group holds one value, so its computed ",
                                    target.ranged ? "range" : "scale",
                                    " is that value's own and its code says next to nothing; "
                                    "calibrate on a sample, and quantize with that encoding"));
  }
  return warnings;
}

}  // namespace

class Converter::Impl {
 public:
  Impl(const Engine::Impl& engine, Plan plan, std::vector<float> importance, const Limits& limits)
      : engine_(&engine),
        plan_(std::move(plan)),
        grid_(&plan_.bands()),
        reader_(engine.loops(), plan_),
        source_window_(plan_.source, limits),
        target_window_(plan_.target, limits),
        ranges_(*grid_, plan_.target.scales_by_magnitude()) {
    if (RowPadder::IsNeeded(*plan_.target.format, plan_.result.shape)) {
      padder_.emplace(plan_.target, plan_.result.shape.back());
    }
    if (plan_.weighted) weights_.emplace(plan_, std::move(importance));
  }

  void Restart() {
    reader_.Restart();
    source_window_.Restart();
    target_window_.Restart();
    ranges_.Restart();
    if (padder_) padder_.emplace(plan_.target, plan_.result.shape.back());
    if (weights_) weights_->Restart();
    done_ = measured_ = 0;
    tally_ = {};
    error_ = {};
  }

  absl::StatusOr<Progress> Step(Bytes input, MutableBytes output) {
    if (!padder_) return StepFlat(input, output);
    const MutableBytes flat = padder_->RoomFor(output.size());
    ASSIGN_OR_RETURN(const Progress step, StepFlat(input, flat));
    return Progress{step.consumed, padder_->Pad(flat.first(step.produced), output)};
  }

  // Writes the codes one after the other, with no regard for rows.
  absl::StatusOr<Progress> StepFlat(Bytes input, MutableBytes output) {
    RETURN_IF_ERROR(reader_.CheckRoom(input.size()));
    const Format& format = *plan_.target.format;
    const int64_t origin = format.BytesOf(done_);
    const int64_t limit = StepLimit(std::ssize(output));
    size_t consumed = 0;
    for (bool progress = true; progress;) {
      const View view = reader_.Open(input.subspan(consumed),
                                     plan_.reach().To(RoundUp(NeededFor(done_ + 1), plan_.batch)));
      const int64_t ready = ReadyWith(plan_.reach().Covered(view.end));
      const int64_t end = std::min(ready, limit);
      progress = end > done_;
      if (progress) {
        const Source source{engine_->loops(), plan_.source, source_window_, view};
        RETURN_IF_ERROR(ConvertTo(end, {plan_, source, target_window_, output.data(), origin}));
      }
      const size_t more = reader_.Close(plan_.reach().From(done_), ready <= done_);
      consumed += more;
      progress = (progress || more != 0) && ready <= done_;
    }
    return Progress{consumed, static_cast<size_t>(format.BytesOf(done_) - origin)};
  }

  int64_t output_left() const {
    if (padder_) return padder_->bytes_left();
    return plan_.result.byte_count - plan_.target.format->BytesOf(done_);
  }

  int64_t MemoryBound(int64_t piece_size) const {
    const int64_t waited_for = plan_.held_elements() + 2 * plan_.batch + plan_.reach().most();
    return int64_t{sizeof(*this)} + kPlanBytes + (padder_ ? RowPadder::kMaxFlat : 0) +
           (weights_ ? weights_->MemoryBound() : 0) + source_window_.MemoryBound() +
           target_window_.MemoryBound() + plan_.source.normalization.MemoryBound() +
           (plan_.target.computed ? ranges_.MemoryBound(*engine_) : 0) +
           (plan_.whole ? Ranges(*plan_.whole).MemoryBound(*engine_) : 0) +
           reader_.MemoryBound(piece_size < reader_.input_left() ? waited_for : 0);
  }

  absl::StatusOr<Report> Finish() const {
    RETURN_IF_ERROR(reader_.CheckComplete());
    RETURN_IF_ERROR(source_window_.RequireAll());
    RETURN_IF_ERROR(target_window_.RequireAll());
    if (output_left() != 0) {
      return absl::FailedPreconditionError(
          absl::StrCat(output_left(), " bytes of the result are still to be written by Step"));
    }
    Report report{.count = grid_->elements(),
                  .clipped_low = tally_.low,
                  .clipped_high = tally_.high,
                  .nan_count = tally_.nan,
                  .overflow_count = tally_.overflow,
                  .warnings = Warnings(plan_, tally_)};
    if (plan_.measure_error) report.error = error_.report();
    return report;
  }

 private:
  friend class Converter;
  friend struct ConverterInternals;

  // To a multiple of a power of two, or to the tensor's end.
  int64_t RoundDown(int64_t position, int64_t multiple) const {
    return position >= grid_->elements() ? grid_->elements() : position & -multiple;
  }
  int64_t RoundUp(int64_t position, int64_t multiple) const {
    return std::min(grid_->elements(), (position + multiple - 1) & -multiple);
  }

  // How far the elements before `available` can be converted.
  int64_t ReadyWith(int64_t available) const {
    available = RoundDown(available, plan_.batch);
    if (!plan_.holds_bands() || available == grid_->elements()) return available;
    if (plan_.whole) return 0;
    return RoundDown(grid_->BandStart(grid_->BandAt(available)), plan_.unit);
  }

  // The elements that it takes to convert those before `end`.
  int64_t NeededFor(int64_t end) const { return plan_.whole ? grid_->elements() : BandsEnd(end); }

  // Where the bands of the elements before `end` end.
  int64_t BandsEnd(int64_t end) const {
    end = RoundUp(end, plan_.unit);
    if (!plan_.holds_bands() || end == grid_->elements()) return end;
    return RoundUp(grid_->BandStart(grid_->BandAt(end - 1) + 1), plan_.unit);
  }

  // How far a step with this much room for output may go.
  int64_t StepLimit(int64_t room) const {
    const int64_t fits = plan_.target.format->ElementsIn(std::min(room, plan_.result.byte_count));
    const int64_t limit =
        RoundDown(done_ + std::min(fits, engine_->ElementsPerStep(plan_.cost)), plan_.unit);
    return plan_.holds_bands() ? std::min(limit, RoundUp(grid_->StepEnd(done_), plan_.unit))
                               : limit;
  }

  absl::Status ConvertTo(int64_t end, Job job) {
    RETURN_IF_ERROR(source_window_.Require(plan_.reach().To(NeededFor(end))));
    RETURN_IF_ERROR(target_window_.Require(end));
    if (done_ == 0) table_ = Tabulate(job);
    job.table = table_ ? &*table_ : nullptr;
    job.weights = weights_ ? &*weights_ : nullptr;
    job.stream =
        !plan_.measure_error && engine_->Streams(job.source.view.format->BytesOf(end - done_),
                                                 plan_.target.format->BytesOf(end - done_));
    if (plan_.rows) {
      const int64_t rows_end = NeededFor(end);
      weights_->SumRows(*engine_, job.source, done_, std::exchange(measured_, rows_end), rows_end);
    } else if (plan_.target.computed) {
      if (plan_.whole && done_ == 0) MeasureTensor(job.source);
      if (grid_->BandsAlignTo(plan_.unit)) {
        EncodeTo(std::min(end, measured_), job);
        MeasureAndEncodeBands(grid_->BandAt(done_), grid_->BandAt(end), job);
      }
      MeasureTo(BandsEnd(end), job.source);
    }
    EncodeTo(end, job);
    source_window_.Release(plan_.reach().From(done_));
    target_window_.Release(done_);
    return absl::OkStatus();
  }

  void EncodeTo(int64_t end, const Job& job) {
    engine_->Split(done_, end, kSearchRun, plan_.cost, [&](int64_t from, int64_t to) {
      Transcoder transcoder(job, from);
      transcoder.ConvertTo(to);
      Account(transcoder.Finish(), job, from, to);
    });
    done_ = end;
  }

  void MeasureTensor(const Source& source) {
    Ranges range(*plan_.whole);
    range.Add(*engine_, source, 0, grid_->elements());
    plan_.target.terms.tensor_scale =
        ComputeTensorScale(plan_.target, range.min(0, 1)[0], range.max(0, 1)[0]);
  }

  // Computes the scales of the bands that end by `end`.
  void MeasureTo(int64_t end, const Source& source) {
    if (end <= measured_) return;
    const int64_t first_group = grid_->FirstGroupFrom(measured_);
    const int64_t end_group = grid_->FirstGroupFrom(end);
    ranges_.DropBefore(first_group);
    ranges_.Add(*engine_, source, measured_, end);
    target_window_.Reserve(end_group);
    target_window_.Compute(first_group, ranges_.min(first_group, end_group),
                           ranges_.max(first_group, end_group));
    measured_ = end;
  }

  // Does both in one trip to memory, where there are whole bands enough to share out.
  void MeasureAndEncodeBands(int64_t first, int64_t end, const Job& job) {
    if (measured_ != done_ || end <= first) return;
    const int64_t wanted = engine_->PiecesFor(grid_->BandStart(end) - done_);
    if (end - first < std::min<int64_t>(wanted, engine_->threads())) return;
    const int64_t per_band = grid_->groups_per_band();
    const int64_t at_once = std::max<int64_t>(1, kMeasuredAtOnce / grid_->band_elements());
    const int64_t per_piece = ((end - first - 1) / wanted / at_once + 1) * at_once;
    const int64_t stretch = job.source.view.format->BytesOf(at_once * grid_->band_elements());
    const bool ahead = stretch <= kMaxFetchedAhead;
    const Lookahead measuring = ahead ? Lookahead{stretch, 1} : Lookahead{};
    const Lookahead encoding = ahead ? Lookahead{stretch + stretch / 4, 3} : Lookahead{};
    target_window_.Reserve(end * per_band);
    engine_->ForEachPiece((end - first - 1) / per_piece + 1, [&](int64_t piece) {
      const int64_t from = first + piece * per_piece;
      const int64_t to = std::min(end, from + per_piece);
      Transcoder transcoder(job, grid_->BandStart(from));
      Ranges ranges(*grid_, plan_.target.scales_by_magnitude());
      Ranges::Adder adder(ranges, job.source, grid_->BandStart(from));
      for (int64_t band = from; band < to; band += at_once) {
        const int64_t next = std::min(to, band + at_once);
        ranges.DropBefore(band * per_band);
        const int64_t stretch_end = grid_->BandStart(next);
        adder.AddTo(stretch_end, measuring);
        target_window_.Compute(band * per_band, ranges.min(band * per_band, next * per_band),
                               ranges.max(band * per_band, next * per_band));
        transcoder.ConvertTo(stretch_end, encoding);
      }
      Account(transcoder.Finish(), job, grid_->BandStart(from), grid_->BandStart(to));
    });
    done_ = measured_ = grid_->BandStart(end);
  }

  // Adds a converted piece to the report, from any thread.
  void Account(const Tally& tally, const Job& job, int64_t first, int64_t end) {
    ErrorMeter error;
    if (plan_.measure_error) error.Add(job, first, end);
    const std::scoped_lock lock(mutex_);
    tally_ += tally;
    error_.Merge(error);
  }

  const Engine::Impl* engine_;
  Plan plan_;         // only its tensor scale changes
  const Grid* grid_;  // of the bands
  Reader reader_;
  ParameterWindow source_window_;
  ParameterWindow target_window_;
  Ranges ranges_;
  std::optional<CodeTable> table_;
  std::optional<RowPadder> padder_;
  std::optional<ColumnWeights> weights_;

  // The elements before these have been encoded, and have been added to their bands' ranges or
  // sums.
  int64_t done_ = 0;
  int64_t measured_ = 0;

  std::mutex mutex_;
  Tally tally_{};
  ErrorMeter error_;
};

absl::StatusOr<Converter> Converter::Create(const Engine& engine, Conversion conversion,
                                            const Limits& limits) {
  const StandardFloatMode mode;
  absl::StatusOr<Plan> plan = PlanConversion(engine.impl().loops(), conversion, limits);
  if (!plan.ok()) return plan.status();
  auto impl = std::make_unique<Impl>(engine.impl(), *std::move(plan),
                                     std::move(conversion.importance), limits);
  RETURN_IF_ERROR(impl->source_window_.Start(std::move(conversion.input.source.parameters)));
  RETURN_IF_ERROR(impl->target_window_.Start(std::move(conversion.target.parameters)));
  return Converter(std::move(impl));
}

Converter::Converter(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Converter::Converter(Converter&& other) noexcept = default;
Converter& Converter::operator=(Converter&& other) noexcept = default;
Converter::~Converter() = default;

const Result& Converter::result() const { return impl_->plan_.result; }

absl::Status Converter::PushParameters(const Parameters& source, const Parameters& target) {
  const StandardFloatMode mode;
  RETURN_IF_ERROR(impl_->source_window_.Push(source));
  return impl_->target_window_.Push(target);
}

absl::StatusOr<Progress> Converter::Step(Bytes input, MutableBytes output) {
  const StandardFloatMode mode;
  return impl_->Step(input, output);
}

Parameters Converter::TakeParameters(int64_t max_groups) {
  const StandardFloatMode mode;
  Parameters taken = impl_->target_window_.Take(max_groups);
  impl_->target_window_.Release(impl_->done_);
  return taken;
}

int64_t Converter::input_left() const { return impl_->reader_.input_left(); }
int64_t Converter::output_left() const { return impl_->output_left(); }
int64_t Converter::MemoryBound(int64_t piece_size) const { return impl_->MemoryBound(piece_size); }

absl::StatusOr<Report> Converter::Finish() const {
  const StandardFloatMode mode;
  return impl_->Finish();
}

int64_t ConverterInternals::Cost(const Converter& converter) { return converter.impl_->plan_.cost; }
void ConverterInternals::Restart(Converter& converter) { converter.impl_->Restart(); }

}  // namespace quantwire::kernels
