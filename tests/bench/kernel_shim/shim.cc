// The kernel library as C functions, so that Python can time it beside its peers in one process.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::kernels {

// As `_Encoding` in library.py.
struct ShimEncoding {
  const char* dtype;
  const char* profile;
  const int64_t* axis;
  const int64_t* block_size;
  const float* scale;
  const int32_t* zero_point;
  const float* max;
  int64_t maximums;
  int64_t scales;
  int64_t zero_points;
};

struct Job {
  absl::StatusOr<Engine> engine;
  Conversion conversion;
  Bytes input;
  MutableBytes output;
  bool histogram = false;
  std::string error{};
};

namespace {

constexpr int64_t kGroupsAtOnce = 1 << 18;

Encoding FromShim(const ShimEncoding& from) {
  Encoding encoding{.dtype = from.dtype, .profile = from.profile};
  if (from.axis != nullptr) encoding.granularity.axis = *from.axis;
  if (from.block_size != nullptr) encoding.granularity.block_size = *from.block_size;
  encoding.parameters.scale.assign(from.scale, from.scale + from.scales);
  encoding.parameters.zero_point.assign(from.zero_point, from.zero_point + from.zero_points);
  encoding.parameters.max.assign(from.max, from.max + from.maximums);
  for (const float max : encoding.parameters.max) encoding.parameters.min.push_back(-max);
  return encoding;
}

absl::Status Convert(const Job& job, Conversion conversion) {
  absl::StatusOr<Converter> converter = Converter::Create(*job.engine, std::move(conversion));
  if (!converter.ok()) return converter.status();
  Bytes input = job.input;
  MutableBytes output = job.output;
  while (converter->input_left() > 0 || converter->output_left() > 0) {
    const absl::StatusOr<Progress> step = converter->Step(input, output);
    if (!step.ok()) return step.status();
    if (step->consumed == 0 && step->produced == 0) break;
    input = input.subspan(step->consumed);
    output = output.subspan(step->produced);
    while (converter->TakeParameters(kGroupsAtOnce) != Parameters()) {
    }
  }
  return converter->Finish().status();
}

absl::Status Observe(const Job& job) {
  absl::StatusOr<Observer> observer = Observer::Create(
      *job.engine, {job.conversion.input, job.conversion.target.granularity, !job.histogram});
  if (!observer.ok()) return observer.status();
  for (Bytes input = job.input; !input.empty();) {
    const absl::StatusOr<size_t> consumed = observer->Step(input);
    if (!consumed.ok()) return consumed.status();
    input = input.subspan(*consumed);
    while (!observer->TakeStatistics(kGroupsAtOnce).empty()) {
    }
  }
  return observer->Finish().status();
}

}  // namespace

extern "C" Job* NewJob(const char* isa, int threads, const int64_t* shape, int rank,
                       const ShimEncoding* source, const ShimEncoding* target, bool cast,
                       bool histogram, const std::byte* input, size_t input_size, std::byte* output,
                       size_t output_size) {
  return new Job{
      .engine = Engine::Create({.threads = threads, .isa = isa}),
      .conversion = {.input = {.shape = {shape, shape + rank}, .source = FromShim(*source)},
                     .target = FromShim(*target),
                     .cast = cast},
      .input = {input, input_size},
      .output = {output, output_size},
      .histogram = histogram};
}

// Plans and converts, or observes where the target has no type. Returns an error message or null.
extern "C" const char* RunJob(Job* job, double* seconds) {
  // A caller hands its scales over. Only a benchmark, which needs them again, has to copy them.
  Conversion conversion = job->conversion;
  const auto start = std::chrono::steady_clock::now();
  absl::Status status = job->engine.status();
  if (status.ok())
    status = conversion.target.dtype.empty() ? Observe(*job) : Convert(*job, std::move(conversion));
  *seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (status.ok()) return nullptr;
  job->error = status.ToString();
  return job->error.c_str();
}

extern "C" void DeleteJob(Job* job) { delete job; }

extern "C" bool RunsIsa(const char* isa) { return Engine::Create({.threads = 1, .isa = isa}).ok(); }

}  // namespace quantwire::kernels
