#include "quantwire/kernels/engine.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <thread>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/engine/cpu_quota.h"
#include "kernels/engine/engine_impl.h"
#include "kernels/engine/errors.h"
#include "kernels/engine/float_mode.h"
#include "oneapi/tbb/global_control.h"
#include "oneapi/tbb/info.h"
#include "oneapi/tbb/parallel_for.h"
#include "oneapi/tbb/task_arena.h"

namespace quantwire::kernels {
namespace {

constexpr int kMaxThreads = 1024;

// A thread that is still awake from the last call takes over a piece in a fifth of its time. Waking
// one costs the caller about half a piece, and it does not wait for that thread to arrive.
constexpr int64_t kMinPieceWork = int64_t{1} << 16;

// Ten to twenty milliseconds of one thread.
constexpr int64_t kStepWork = int64_t{1} << 26;

// How long a new engine waits for its threads, which another user of oneTBB may be holding.
constexpr std::chrono::milliseconds kStartPatience{100};

// More pieces than threads, so that one that starts late or is descheduled holds nothing up.
constexpr int64_t kPiecesPerThread = 16;

// This much output would only push other data out of the cache.
constexpr int64_t kMinStreamedBytes = int64_t{8} << 20;

struct Isa {
  std::string_view name;
  const Loops* loops;
};

std::vector<Isa> RunnableIsas() {
  std::vector<Isa> isas = {{"scalar", &kScalarLoops}};
#ifdef __x86_64__
  // These also check that the operating system saves the wider registers. Every CPU with AVX2 and
  // FMA has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    isas.push_back({"avx2", &kAvx2Loops});
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      isas.push_back({"avx512", &kAvx512Loops});
    }
  }
#elif defined(__aarch64__)
  isas.push_back({"neon", &kNeonLoops});
#endif
  return isas;
}

// A core of the Skylake server family streams only three quarters as fast as it stores.
bool HasSlowStreaming() {
#ifdef __x86_64__
  return __builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake") ||
         __builtin_cpu_is("cooperlake");
#else
  return false;
#endif
}

// oneTBB knows the affinity mask, but older versions ignore a container's CPU quota.
int AvailableCpus() {
  const int64_t cpus = tbb::info::default_concurrency();
  return static_cast<int>(std::min(cpus, CpuQuota().value_or(cpus)));
}

}  // namespace

struct Engine::Impl::Pool {
  // Asked for more workers than the process allows, oneTBB would print a warning. Allowing more
  // would change every other user of it.
  explicit Pool(size_t threads)
      : arena(static_cast<int>(std::min(
            threads,
            tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism)))) {
    // Left to itself, oneTBB starts during the first large call, and if memory is short then, it
    // hangs or crashes in the next. Each piece waits for the others, so each takes a thread.
    const int wanted = arena.max_concurrency();
    const auto deadline = std::chrono::steady_clock::now() + kStartPatience;
    std::atomic<int> arrived = 0;
    const auto wait = [&](int) {
      ++arrived;
      while (arrived < wanted && std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();
      }
    };
    arena.execute([&] { tbb::parallel_for(0, wanted, wait, tbb::simple_partitioner()); });
  }

  tbb::task_arena arena;
};

Engine::Impl::Impl(std::string_view isa, const Loops& loops, int threads)
    : isa_(isa),
      loops_(&loops),
      threads_(threads),
      slow_streaming_(HasSlowStreaming()),
      pool_(threads == 1 ? nullptr : std::make_unique<Pool>(threads)) {}

Engine::Impl::~Impl() = default;

bool Engine::Impl::Streams(int64_t input_bytes, int64_t output_bytes) const {
  return output_bytes >= kMinStreamedBytes && (!slow_streaming_ || output_bytes <= input_bytes / 4);
}

int64_t Engine::Impl::PiecesFor(int64_t work) const {
  if (threads_ == 1) return 1;
  return std::clamp<int64_t>(work / kMinPieceWork, 1, threads_ * kPiecesPerThread);
}

int64_t Engine::Impl::ElementsPerStep(int64_t cost) const {
  return (kStepWork * threads_ / cost + kSearchRun - 1) & -kSearchRun;
}

void Engine::Impl::ForEachPiece(int64_t pieces, absl::FunctionRef<void(int64_t)> work) const {
  if (pieces == 1) {
    work(0);
    return;
  }
  const auto run = [&](int64_t piece) {
    const StandardFloatMode mode;
    work(piece);
  };
  pool_->arena.execute([&] {
    // Isolated, so that a caller never picks up another call's pieces while it waits.
    tbb::this_task_arena::isolate(
        [&] { tbb::parallel_for(int64_t{0}, pieces, run, tbb::simple_partitioner()); });
  });
}

void Engine::Impl::Split(int64_t first, int64_t end, int64_t multiple, int64_t cost,
                         absl::FunctionRef<void(int64_t, int64_t)> work) const {
  if (first >= end) return;
  const int64_t wanted = PiecesFor((end - first) * cost);
  if (wanted == 1) {
    work(first, end);
    return;
  }
  const int64_t length = ((end - first - 1) / wanted / multiple + 1) * multiple;
  ForEachPiece((end - first - 1) / length + 1, [&](int64_t i) {
    work(first + i * length, std::min(end, first + (i + 1) * length));
  });
}

absl::StatusOr<Engine> Engine::Create(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return Invalid("threads is ", options.threads, ", but must be from 1 to ", kMaxThreads,
                   ", or 0 for every available CPU");
  }
  const std::vector<Isa> isas = RunnableIsas();
  const auto isa =
      options.isa == "auto" ? isas.end() - 1 : std::ranges::find(isas, options.isa, &Isa::name);
  if (isa == isas.end()) {
    return Invalid("isa is ", Quote(options.isa), ", but this CPU runs: auto, ",
                   absl::StrJoin(SupportedIsas(), ", "));
  }
  const int threads = options.threads == 0 ? AvailableCpus() : options.threads;
  try {
    return Engine(std::make_unique<Impl>(isa->name, *isa->loops, threads));
  } catch (const std::runtime_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("could not start ", threads, " threads: ", error.what()));
  }
}

std::vector<std::string> Engine::SupportedIsas() {
  std::vector<std::string> names;
  for (const Isa& isa : RunnableIsas()) names.emplace_back(isa.name);
  return names;
}

Engine::Engine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

std::string_view Engine::isa() const { return impl_->isa(); }
int Engine::threads() const { return impl_->threads(); }

}  // namespace quantwire::kernels
