#include "client/files/runner.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "client/cpp/src/reports.h"
#include "client/files/sources.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

// While one call reads or writes, another has work for the cores or the servers. Each holds
// buffers, so there is a most.
constexpr int kRemoteCalls = 2;
constexpr int kMaxEmbeddedCalls = 8;
// A larger tensor is cut into runs of rows, so that it too has several calls.
constexpr int64_t kRunElements = 1 << 23;

absl::Status Labelled(const Step& step, const absl::Status& status) {
  return absl::IsInvalidArgument(status) ? About(step.tensor.label, status) : status;
}

// Has the client check each conversion, and ends it before its first byte.
absl::Status Rehearse(const Client& client, const Plan& plan, const ConvertOptions& options) {
  const auto end = [](const auto&...) { return absl::AbortedError("rehearsed"); };
  for (const Step& step : plan) {
    if (step.target == nullptr) continue;
    ASSIGN_OR_RETURN(TensorSource source, Interpret(step.tensor));
    source.data.read = end;
    const absl::Status status =
        client.Convert(source, *step.target, {.header = end, .data = end}, options).status();
    if (!absl::IsAborted(status)) RETURN_IF_ERROR(Labelled(step, status));
  }
  return absl::OkStatus();
}

// One call's work: a whole step, or a run of its rows.
struct Piece {
  size_t step = 0;
  TensorSource source{};
  Slot slot{};
  // Of its bytes among the step's.
  int64_t offset = 0;
  bool whole = true;
  // The matrix that a run lies in, for a step with importance.
  int64_t matrix = 0;
};

// One plan on its way, which any number of threads work on.
class Execution {
 public:
  // With no `types`, no tensor is cut.
  Execution(const Client& client, const Runner::Options& options, const Plan& plan, Writer& writer,
            std::vector<Capabilities::Type> types)
      : client_(client),
        options_(options),
        plan_(plan),
        writer_(writer),
        types_(std::move(types)),
        results_(plan.size()) {}

  void Work() {
    const std::stop_callback forward(options_.convert.stop, [this] { stop_.request_stop(); });
    absl::Status status;
    while (status.ok()) {
      const absl::StatusOr<std::optional<Piece>> piece = Next();
      if (piece.ok() && !*piece) return;
      status = piece.ok() ? Fill(**piece) : piece.status();
    }
    // The first failure is the cause, and cancels the other calls.
    const std::scoped_lock lock(mutex_);
    failure_.Update(status);
    stop_.request_stop();
  }

  // Once no thread works.
  absl::Status Conclude(Record& record) {
    RETURN_IF_ERROR(failure_);
    for (size_t i = 0; i < plan_.size(); ++i) {
      if (plan_[i].target) record.converted.push_back(std::move(results_[i]));
      if (!plan_[i].target)
        record.left_alone.push_back({plan_[i].tensor.array.name, plan_[i].reason});
    }
    return writer_.Finish();
  }

 private:
  // The bytes that each row of the open step becomes, or 0 if it is to stay whole.
  int64_t ResultRowSize() const {
    const Step& step = plan_[open_.step];
    const TensorSource& source = open_.source;
    const int64_t count = ElementCount(source.shape);
    if (!open_.slot.write_at || !step.target || count <= kRunElements ||
        !step.tensor.parameters.empty() || options_.convert.normalization.channel_axis ||
        source.encoding != Encoding{.dtype = source.encoding.dtype}) {
      return 0;
    }
    const int64_t width = source.shape.back();
    const auto type =
        std::ranges::find(types_, step.target->encoding.dtype, &Capabilities::Type::name);
    if (type == types_.end() || width % type->unit_elements != 0 ||
        source.data.size % (count / width) != 0) {
      return 0;
    }
    return width / type->unit_elements * type->unit_bytes;
  }

  absl::StatusOr<std::optional<Piece>> Next() {
    const std::scoped_lock lock(mutex_);
    RETURN_IF_ERROR(CheckRunning(stop_.get_token()));
    if (rows_left_ == 0) {
      if (next_step_ == plan_.size()) return std::nullopt;
      const Step& step = plan_[next_step_];
      open_ = {.step = next_step_++, .source = {.data = step.tensor.array.data}};
      if (step.target) {
        ASSIGN_OR_RETURN(open_.source, Interpret(step.tensor));
      }
      ASSIGN_OR_RETURN(open_.slot, writer_.Open(step));
      if (open_.slot.write_at &&
          !(options_.convert.begin.empty() && options_.convert.size.empty())) {
        return absl::InvalidArgumentError("the output's format takes whole tensors, not slices");
      }
      if (ResultRowSize() == 0) return std::move(open_);
      results_[open_.step].shape = open_.source.shape;
      rows_left_ = ElementCount(open_.source.shape) / open_.source.shape.back();
    }
    const int64_t width = open_.source.shape.back();
    const int64_t all_rows = ElementCount(open_.source.shape) / width;
    const int64_t row_size = open_.source.data.size / all_rows;
    const int64_t first = all_rows - rows_left_;
    const int64_t height = plan_[open_.step].importance ? open_.source.shape.end()[-2] : all_rows;
    const int64_t rows = std::clamp<int64_t>(kRunElements / width, 1, height - first % height);
    rows_left_ -= rows;
    Piece run = open_;
    run.source.shape = {rows, width};
    run.source.data = PartOf(open_.source.data, first * row_size, rows * row_size);
    run.offset = first * ResultRowSize();
    run.whole = false;
    run.matrix = first / height;
    return run;
  }

  absl::Status Fill(Piece piece) {
    const Step& step = plan_[piece.step];
    Slot& slot = piece.slot;
    if (options_.track) piece.source.data = options_.track(piece.source.data);
    if (slot.write_at) {
      slot.sink.data = [&](Bytes bytes) {
        return slot.write_at(std::exchange(piece.offset, piece.offset + std::ssize(bytes)), bytes);
      };
    }
    if (step.target == nullptr) {
      RETURN_IF_ERROR(Pour(piece.source.data, slot.sink.data, stop_.get_token()));
      return slot.close ? slot.close({}) : absl::OkStatus();
    }
    ConvertOptions options = options_.convert;
    options.stop = stop_.get_token();
    if (step.importance) {
      const Shape& shape = piece.source.shape;
      const int64_t count = ElementCount(shape) / shape.end()[-2];
      ASSIGN_OR_RETURN(options.importance, step.importance(piece.matrix * count, count));
    }
    const absl::StatusOr<Tensor> result =
        client_.Convert(piece.source, *step.target, slot.sink, options);
    RETURN_IF_ERROR(Labelled(step, result.status()));
    if (step.check) RETURN_IF_ERROR(step.check(result->report));
    if (slot.close) RETURN_IF_ERROR(slot.close(*result));

    const std::scoped_lock lock(mutex_);
    Record::Converted& converted = results_[piece.step];
    converted.name = step.tensor.array.name;
    converted.dtype = result->encoding.dtype;
    if (piece.whole) converted.shape = result->shape;
    internal::AddTo(converted.report, result->report);
    return absl::OkStatus();
  }

  const Client& client_;
  const Runner::Options& options_;
  const Plan& plan_;
  Writer& writer_;
  const std::vector<Capabilities::Type> types_;
  std::stop_source stop_;

  // Guards the rest, and the writer.
  std::mutex mutex_;
  size_t next_step_ = 0;
  // The step that is being cut.
  Piece open_;
  int64_t rows_left_ = 0;
  std::vector<Record::Converted> results_;
  absl::Status failure_;
};

}  // namespace

absl::Status Runner::Run(const Plan& plan, Writer& writer) {
  // The remote backend cuts a tensor itself, among its replicas.
  Capabilities local;
  if (options_.embedded) {
    RETURN_IF_ERROR(Rehearse(client_, plan, options_.convert));
    ASSIGN_OR_RETURN(local, client_.GetCapabilities());
  }
  const int calls = options_.embedded ? std::min(local.threads, kMaxEmbeddedCalls) : kRemoteCalls;
  Execution execution(client_, options_, plan, writer, std::move(local.types));
  std::vector<std::jthread> helpers;
  for (int i = 1; i < calls && writer.concurrent(); ++i) {
    helpers.emplace_back([&] { execution.Work(); });
  }
  execution.Work();
  helpers.clear();
  return execution.Conclude(record_);
}

}  // namespace quantwire::files
