// The kernel library as C functions, so that Python can time it beside its peers in one process.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "quantwire/kernels/catalog.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::kernels {

// These two are as `_Array` and `_Encoding` in library.py.
template <class Value>
struct ShimArray {
  const Value* data;
  int64_t size;

  std::vector<Value> Copy() const { return {data, data + size}; }
};

struct ShimEncoding {
  const char* dtype;
  const char* profile;
  ShimArray<int64_t> axis;
  ShimArray<int64_t> block_size;
  ShimArray<int64_t> block_shape;
  ShimArray<int64_t> symmetric;
  ShimArray<float> scale;
  ShimArray<int32_t> zero_point;
  ShimArray<float> min;
  ShimArray<float> max;
  ShimArray<float> tensor_scale;
};

struct Job {
  absl::StatusOr<Engine> engine;
  Conversion conversion;
  Bytes input;
  bool histogram = false;
  // What the next run hands over to its converter.
  std::optional<Conversion> next{};
  std::string error{};
};

namespace {

constexpr int64_t kGroupsAtOnce = 1 << 18;
// The whole input is there, so nothing is held back.
constexpr Limits kLimits{.max_parameters = int64_t{1} << 30, .max_group_span = int64_t{1} << 40};

Encoding FromShim(const ShimEncoding& from) {
  Encoding encoding{.dtype = from.dtype,
                    .profile = from.profile,
                    .granularity = {.block_shape = from.block_shape.Copy()},
                    .parameters = {.scale = from.scale.Copy(),
                                   .zero_point = from.zero_point.Copy(),
                                   .min = from.min.Copy(),
                                   .max = from.max.Copy(),
                                   .tensor_scale = from.tensor_scale.Copy()}};
  if (from.axis.size != 0) encoding.granularity.axis = *from.axis.data;
  if (from.block_size.size != 0) encoding.granularity.block_size = *from.block_size.data;
  if (from.symmetric.size != 0) encoding.symmetric = *from.symmetric.data != 0;
  return encoding;
}

absl::Status Convert(const Job& job, Conversion conversion, MutableBytes output) {
  absl::StatusOr<Converter> converter =
      Converter::Create(*job.engine, std::move(conversion), kLimits);
  if (!converter.ok()) return converter.status();
  Bytes input = job.input;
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

extern "C" Job* NewJob(const char* isa, int threads, const ShimArray<int64_t>* shape,
                       const ShimEncoding* source, const ShimEncoding* target,
                       const ShimArray<float>* importance, bool cast, bool histogram,
                       const std::byte* input, size_t input_size) {
  return new Job{.engine = Engine::Create({.threads = threads, .isa = isa}),
                 .conversion = {.input = {.shape = shape->Copy(), .source = FromShim(*source)},
                                .target = FromShim(*target),
                                .cast = cast,
                                .importance = importance->Copy()},
                 .input = {input, input_size},
                 .histogram = histogram};
}

// A caller hands its scales over. Only a benchmark, which needs them again, has to copy them.
extern "C" void PrepareJob(Job* job) {
  if (!job->next) job->next = job->conversion;
}

// Plans and converts, or observes where the target has no type. Returns an error message or null.
extern "C" const char* RunJob(Job* job, std::byte* output, size_t output_size) {
  std::optional<Conversion> next = std::exchange(job->next, std::nullopt);
  if (!next) next = job->conversion;
  absl::Status status = job->engine.status();
  if (status.ok()) {
    status = next->target.dtype.empty() ? Observe(*job)
                                        : Convert(*job, *std::move(next), {output, output_size});
  }
  if (status.ok()) return nullptr;
  job->error = status.ToString();
  return job->error.c_str();
}

extern "C" void DeleteJob(Job* job) { delete job; }

// Of whole units. A type that is not known takes none.
extern "C" int64_t BytesOf(const char* dtype, int64_t count) {
  for (const TypeInfo& type : ListTypes()) {
    if (type.name == dtype) return count / type.unit_elements * type.unit_bytes;
  }
  return 0;
}

extern "C" bool RunsIsa(const char* isa) { return Engine::Create({.threads = 1, .isa = isa}).ok(); }

}  // namespace quantwire::kernels
