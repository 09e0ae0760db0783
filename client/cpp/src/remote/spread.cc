#include "client/cpp/src/remote/spread.h"

#include <algorithm>
#include <deque>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "client/cpp/src/kernel_types.h"
#include "client/cpp/src/reports.h"
#include "common/status_macros.h"
#include "kernels/formats/format.h"

namespace quantwire::internal {
namespace {

// Parts are cut down to this where a tensor would otherwise have too few for the servers.
constexpr int64_t kLeastPartSize = 256 << 10;
// Each server has a part to work on and one on its way. The spare ones cover a wait for the oldest.
constexpr int kPartsPerServer = 2;
constexpr int kSpareParts = 2;
constexpr int kMaxServers = 32;

bool HasArrays(const Side& side) {
  return std::ranges::any_of(side.arrays, [](const Feed& array) { return array.size() != 0; });
}

}  // namespace

struct Spread::Part {
  // Holds any input that had to be read, first so that it is aligned, and then the result.
  Buffer buffer;
  MutableBytes out;
  Tensor input;
  ConvertOptions options;
  // Last, since destroying it waits for the thread that reads the others.
  std::future<absl::StatusOr<Tensor>> output;
};

std::optional<Spread> Spread::Of(const Conversion& conversion) {
  const Input& input = conversion.input;
  const std::vector<float>& importance = conversion.options.importance;
  const auto* to = kernels::FindFormat(kernels::kScalarLoops, conversion.target.outline.dtype);
  if (to == nullptr || !to->has_headers() || (to->cost == 1 && importance.empty())) return {};
  // The errors of parts do not add up to that of the whole, since they do not say what they count.
  if (input.sliced() || input.normalized() || conversion.options.measure_error ||
      HasArrays(input.source) || HasArrays(conversion.target)) {
    return {};
  }
  // The kernels only plan here. What they find wrong, a server says of the whole tensor.
  const absl::StatusOr<kernels::Engine> engine = kernels::Engine::Create({.threads = 1});
  if (!engine.ok()) return {};
  const absl::StatusOr<kernels::Converter> plan = kernels::Converter::Create(
      *engine, {.input = {.shape = input.shape, .source = ToKernels(input.source.outline)},
                .target = ToKernels(conversion.target.outline),
                .cast = conversion.cast,
                .importance = importance});
  if (!plan.ok() || plan->input_left() != input.data.size()) return {};
  const auto* from = kernels::FindFormat(kernels::kScalarLoops, input.source.outline.dtype);
  const int64_t total_size = plan->input_left() + plan->output_left();
  if (total_size <= kLeastPartSize || !(from->is_plain_float() || from->has_headers())) return {};

  Spread spread(conversion);
  spread.header_ = FromKernels(plan->result());
  spread.run_length_ =
      importance.empty() ? std::max(from->unit_elements, to->unit_elements) : input.shape.back();
  spread.run_bytes_ = from->BytesOf(spread.run_length_);
  spread.run_count_ = input.data.size() / spread.run_bytes_;
  spread.total_size_ = total_size;
  spread.runs_per_matrix_ =
      spread.run_count_ / std::max<int64_t>(1, std::ssize(importance) / spread.run_length_);
  // A row that is too long to hold goes through a stream, in fixed memory.
  if (total_size / spread.run_count_ > kPartSize) return {};
  return spread;
}

int64_t Spread::RunsPerPart(int servers) const {
  const int64_t size = std::clamp(total_size_ / servers, kLeastPartSize, kPartSize);
  const int64_t most = kPartSize / (total_size_ / run_count_);
  // Even parts, so that the last is no stub.
  const int64_t parts = std::max((run_count_ - 1) / most + 1, total_size_ / size);
  return (run_count_ - 1) / parts + 1;
}

absl::StatusOr<int64_t> Spread::Cut(int64_t first, int servers, BufferPool& buffers, Part& part,
                                    Call& call) const {
  const Input& input = conversion_.input;
  const int64_t count = std::min(RunsPerPart(servers), runs_per_matrix_ - first % runs_per_matrix_);
  part.input = {.shape = Shape(input.shape.size(), 1), .encoding = input.source.outline};
  Shape& shape = part.input.shape;
  if (const std::vector<float>& all = conversion_.options.importance; all.empty()) {
    shape.back() = count * run_length_;
  } else {
    shape.back() = run_length_;
    if (count > 1) shape[shape.size() - 2] = count;
    const auto weights = all.begin() + first / runs_per_matrix_ * run_length_;
    part.options.importance.assign(weights, weights + run_length_);
  }
  ASSIGN_OR_RETURN(part.buffer, buffers.Take(count * (total_size_ / run_count_)));
  const MutableBytes room = part.buffer.data.first(count * run_bytes_);
  part.out = part.buffer.data.subspan(room.size());
  if (const Bytes memory = input.data.memory(); !memory.empty()) {
    part.input.data = memory.subspan(first * run_bytes_, count * run_bytes_);
  } else {
    RETURN_IF_ERROR(input.data.Read(first * run_bytes_, room, call));
    part.input.data = room;
  }
  return count;
}

absl::Status Spread::Run(const ConvertPart& convert, const std::function<int()>& count_servers,
                         BufferPool& buffers, Delivery& result, Call& call) const {
  RETURN_IF_ERROR(call.Check());
  RETURN_IF_ERROR(result.Begin(header_));
  std::stop_source stop;
  const std::stop_callback pass_on(call.stop, [&] { stop.request_stop(); });
  Call of_parts = call;
  of_parts.stop = stop.get_token();
  of_parts.may_be_too_new = true;
  const auto run = [&](const Part& part) -> absl::StatusOr<Tensor> {
    Call own = of_parts;
    const TensorSink no_sink;
    Delivery delivery(no_sink, part.out, std::ssize(part.input.data));
    const Input input(part.input, part.options.begin, part.options.size,
                      part.options.normalization);
    RETURN_IF_ERROR(
        convert({input, conversion_.target, conversion_.cast, part.options}, delivery, own));
    return std::move(delivery).Take({});
  };

  std::deque<Part> parts;
  const absl::Cleanup end_parts = [&] { stop.request_stop(); };
  bool crowded = false;
  Report report;
  for (int64_t next = 0; next < run_count_ || !parts.empty();) {
    RETURN_IF_ERROR(call.Check());
    const int servers = std::min(count_servers(), kMaxServers);
    const int wanted = crowded ? 1 : kPartsPerServer * servers + kSpareParts;
    if (next < run_count_ && std::ssize(parts) < wanted) {
      Part& part = parts.emplace_back();
      ASSIGN_OR_RETURN(const int64_t count, Cut(next, servers, buffers, part, call));
      next += count;
      part.output = std::async(std::launch::async, run, std::cref(part));
      continue;
    }
    absl::StatusOr<Tensor> output = parts.front().output.get();
    if (absl::IsResourceExhausted(output.status())) {
      // The other parts may have crowded it out.
      crowded = true;
      for (size_t i = 1; i < parts.size(); ++i) parts[i].output.wait();
      output = run(parts.front());
    }
    RETURN_IF_ERROR(output.status());
    RETURN_IF_ERROR(result.AddData(output->data));
    AddTo(report, output->report);
    parts.pop_front();
  }
  return result.End(std::move(report));
}

}  // namespace quantwire::internal
