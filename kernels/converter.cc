#include "quantwire/kernels/converter.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "kernels/engine_impl.h"
#include "kernels/error_meter.h"
#include "kernels/errors.h"
#include "kernels/parameter_window.h"
#include "kernels/plan.h"
#include "kernels/ranges.h"
#include "kernels/reader.h"
#include "kernels/row_padder.h"
#include "kernels/transcoder.h"

namespace quantwire::kernels {
namespace {

// Small bands are measured and then encoded this many elements at a time, from the cache.
constexpr int64_t kMeasuredAtOnce = 4096;

}  // namespace

class Converter::Impl {
 public:
  Impl(const Engine::Impl& engine, Plan plan, const Limits& limits)
      : engine_(&engine),
        plan_(std::move(plan)),
        grid_(&plan_.target.grid),
        reader_(engine.loops(), plan_),
        source_window_(plan_.source, limits),
        target_window_(plan_.target, limits),
        ranges_(*grid_) {
    if (RowPadder::IsNeeded(*plan_.target.type, plan_.result.shape)) {
      padder_.emplace(plan_.target, plan_.result.shape.back());
    }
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
    const Type& type = *plan_.target.type;
    const int64_t origin = type.BytesOf(done_);
    const int64_t limit = StepLimit(std::ssize(output));
    size_t consumed = 0;
    for (bool progress = true; progress;) {
      const View view = reader_.Open(input.subspan(consumed), NeededFor(done_ + 1));
      const int64_t ready = ReadyWith(view.end);
      const int64_t end = std::min(ready, limit);
      progress = end > done_;
      if (progress) {
        const Source source{engine_->loops(), plan_.source, source_window_, view};
        RETURN_IF_ERROR(ConvertTo(end, {plan_, source, target_window_, output.data(), origin}));
      }
      const size_t more = reader_.Close(done_, ready <= done_);
      consumed += more;
      progress = (progress || more != 0) && ready <= done_;
    }
    return Progress{consumed, static_cast<size_t>(type.BytesOf(done_) - origin)};
  }

  int64_t output_left() const {
    if (padder_) return padder_->bytes_left();
    return plan_.result.byte_count - plan_.target.type->BytesOf(done_);
  }

  int64_t MemoryBound(int64_t piece_size) const {
    const bool computed = plan_.target.computed();
    const int64_t groups = computed ? grid_->GroupsPerStep() : 0;
    const bool carries_bands = computed && piece_size < reader_.input_left();
    return int64_t{sizeof(*this)} + (padder_ ? RowPadder::kMaxFlat : 0) +
           source_window_.MemoryBound(0) + target_window_.MemoryBound(groups) +
           Ranges::MemoryBound(*engine_, groups) +
           reader_.MemoryBound((carries_bands ? grid_->band_elements() : 0) + 2 * plan_.unit);
  }

  absl::StatusOr<Report> Finish() const {
    RETURN_IF_ERROR(reader_.CheckComplete());
    RETURN_IF_ERROR(source_window_.RequireAll());
    RETURN_IF_ERROR(target_window_.RequireAll());
    if (output_left() != 0) {
      return absl::FailedPreconditionError(
          absl::StrCat(output_left(), " bytes of the result are still to be written by Step"));
    }
    Report report{grid_->elements(), tally_.low, tally_.high, tally_.nan};
    if (plan_.measure_error) report.error = error_.report();
    return report;
  }

 private:
  friend class Converter;

  int64_t RoundDown(int64_t position) const {
    return position >= grid_->elements() ? grid_->elements() : position & -plan_.unit;
  }
  int64_t RoundUp(int64_t position) const {
    return std::min(grid_->elements(), (position + plan_.unit - 1) & -plan_.unit);
  }

  // How far the elements before `available` can be converted.
  int64_t ReadyWith(int64_t available) const {
    available = RoundDown(available);
    if (!plan_.target.computed() || available == grid_->elements()) return available;
    return RoundDown(grid_->BandStart(grid_->BandAt(available)));
  }

  // The elements that it takes to convert those before `end`.
  int64_t NeededFor(int64_t end) const {
    end = RoundUp(end);
    if (!plan_.target.computed() || end == grid_->elements()) return end;
    return RoundUp(grid_->BandStart(grid_->BandAt(end - 1) + 1));
  }

  // How far a step with this much room for output may go.
  int64_t StepLimit(int64_t room) const {
    const int64_t fits =
        RoundDown(done_ + plan_.target.type->ElementsIn(std::min(room, plan_.result.byte_count)));
    return plan_.target.computed() ? std::min(fits, RoundUp(grid_->StepEnd(done_))) : fits;
  }

  absl::Status ConvertTo(int64_t end, Job job) {
    RETURN_IF_ERROR(source_window_.Require(NeededFor(end)));
    RETURN_IF_ERROR(target_window_.Require(end));
    if (done_ == 0) table_ = Tabulate(job);
    job.table = table_ ? &*table_ : nullptr;
    job.stream =
        !plan_.measure_error && engine_->Streams(job.source.view.type->BytesOf(end - done_),
                                                 plan_.target.type->BytesOf(end - done_));
    if (plan_.target.computed()) {
      if (grid_->BandsAlignTo(plan_.unit)) {
        EncodeTo(std::min(end, measured_), job);
        MeasureAndEncodeBands(grid_->BandAt(done_), grid_->BandAt(end), job);
      }
      MeasureTo(NeededFor(end), job.source);
    }
    EncodeTo(end, job);
    source_window_.Release(done_);
    target_window_.Release(done_);
    return absl::OkStatus();
  }

  void EncodeTo(int64_t end, const Job& job) {
    engine_->Split(done_, end, kTile, [&](int64_t from, int64_t to) {
      Transcoder transcoder(job, from);
      transcoder.ConvertTo(to);
      Account(transcoder.Finish(), job, from, to);
    });
    done_ = end;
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
    // While one stretch is encoded, the next is fetched.
    const int64_t ahead =
        job.source.view.type->BytesOf(std::min(at_once * grid_->band_elements(), kMaxRun));
    target_window_.Reserve(end * per_band);
    engine_->ForEachPiece((end - first - 1) / per_piece + 1, [&](int64_t piece) {
      const int64_t from = first + piece * per_piece;
      const int64_t to = std::min(end, from + per_piece);
      Transcoder transcoder(job, grid_->BandStart(from), ahead);
      Ranges ranges(*grid_);
      for (int64_t band = from; band < to; band += at_once) {
        const int64_t next = std::min(to, band + at_once);
        ranges.DropBefore(band * per_band);
        ranges.AddHere(job.source, grid_->BandStart(band), grid_->BandStart(next));
        target_window_.Compute(band * per_band, ranges.min(band * per_band, next * per_band),
                               ranges.max(band * per_band, next * per_band));
        transcoder.ConvertTo(grid_->BandStart(next));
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
  const Plan plan_;
  const Grid* grid_;  // the target's
  Reader reader_;
  ParameterWindow source_window_;
  ParameterWindow target_window_;
  Ranges ranges_;
  std::optional<CodeTable> table_;
  std::optional<RowPadder> padder_;

  // The elements before these have been encoded, and have been added to their groups' ranges.
  int64_t done_ = 0;
  int64_t measured_ = 0;

  std::mutex mutex_;
  Tally tally_{};
  ErrorMeter error_;
};

absl::StatusOr<Converter> Converter::Create(const Engine& engine, Conversion conversion,
                                            const Limits& limits) {
  absl::StatusOr<Plan> plan = PlanConversion(conversion, limits);
  if (!plan.ok()) return plan.status();
  auto impl = std::make_unique<Impl>(engine.impl(), *std::move(plan), limits);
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
  RETURN_IF_ERROR(impl_->source_window_.Push(source));
  return impl_->target_window_.Push(target);
}

absl::StatusOr<Progress> Converter::Step(Bytes input, MutableBytes output) {
  return impl_->Step(input, output);
}

Parameters Converter::TakeParameters(int64_t max_groups) {
  Parameters taken = impl_->target_window_.Take(max_groups);
  impl_->target_window_.Release(impl_->done_);
  return taken;
}

int64_t Converter::input_left() const { return impl_->reader_.input_left(); }
int64_t Converter::output_left() const { return impl_->output_left(); }
int64_t Converter::MemoryBound(int64_t piece_size) const { return impl_->MemoryBound(piece_size); }
absl::StatusOr<Report> Converter::Finish() const { return impl_->Finish(); }

}  // namespace quantwire::kernels
