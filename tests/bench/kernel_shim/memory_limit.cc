// Loops that only read and write: what no conversion of the same bytes can beat. Which is fastest
// depends on the machine, so the benchmark tries them all.

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <cstdint>
#include <iterator>
#include <map>
#include <numeric>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace {

// A vector wider than the machine's registers would be kept in memory, and slow the loops down.
#if defined(__AVX512F__)
using Vector = __m512i;
void StoreStreaming(Vector* to, Vector x) { _mm512_stream_si512(to, x); }
#elif defined(__AVX2__)
using Vector = __m256i;
void StoreStreaming(Vector* to, Vector x) { _mm256_stream_si256(to, x); }
#elif defined(__x86_64__)
using Vector = __m128i;
void StoreStreaming(Vector* to, Vector x) { _mm_stream_si128(to, x); }
#else
using Vector = long long __attribute__((vector_size(16)));
void StoreStreaming(Vector* to, Vector x) { *to = x; }
#endif

constexpr int64_t kLine = 64;
constexpr int64_t kLineVectors = kLine / sizeof(Vector);

struct Work {
  const Vector* input;
  int64_t input_lines;
  Vector* output;
  int64_t output_lines;
  int part;
  int parts;
};

// Moves blocks of `kLines` cache lines with no branch inside one. It walks `ways` distant stretches
// of the buffers in turn, since the hardware prefetches each page apart.
template <int kLines, int kLinesAhead, int kLocality, bool kStreaming>
void Move(const Work work, int ways) {
  constexpr int64_t kBlock = kLines * kLineVectors;
  constexpr int64_t kAhead = kLinesAhead * kLineVectors;
  const int64_t steps = std::gcd(work.input_lines / kLines, work.output_lines / kLines);
  const int64_t reads = work.input_lines * kLineVectors / steps;
  const int64_t writes = work.output_lines * kLineVectors / steps;
  // Some CPUs store a line of zeros twice as fast as any other, and no conversion writes only
  // those.
  Vector sum = Vector{} + 1;
  const auto step = [&](int64_t index) __attribute__((always_inline)) {
    const Vector* from = work.input + index * reads;
    for (const Vector* end = from + reads; from < end; from += kBlock) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kBlock; ++i) {
        if (kAhead != 0 && i % kLineVectors == 0) {
          __builtin_prefetch(from + i + kAhead, 0, kLocality);
        }
        sum |= from[i];
      }
    }
    Vector* to = work.output + index * writes;
    for (const Vector* end = to + writes; to < end; to += kBlock) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kBlock; ++i) {
        if (kStreaming) {
          StoreStreaming(to + i, sum);
          continue;
        }
        if (kAhead != 0 && i % kLineVectors == 0) __builtin_prefetch(to + i + kAhead, 1, kLocality);
        to[i] = sum;
      }
    }
  };
  const int64_t first = steps * work.part / work.parts;
  const int64_t end = steps * (work.part + 1) / work.parts;
  const int64_t each = (end - first) / ways;
  for (int64_t i = first; i < first + each; ++i) {
    for (int way = 0; way < ways; ++way) step(way * each + i);
  }
  for (int64_t i = first + each * ways; i < end; ++i) step(i);
  // Keeps the reads where nothing is written. A copy, so that `sum` can stay in a register.
  const Vector used = sum;
  asm volatile("" : : "m"(used));
}

constexpr void (*kLoops[])(Work, int) = {
    Move<1, 0, 0, false>,  Move<1, 0, 0, true>,  Move<1, 32, 3, false>, Move<1, 32, 3, true>,
    Move<1, 64, 2, false>, Move<1, 64, 2, true>, Move<4, 0, 0, false>,  Move<4, 0, 0, true>,
    Move<4, 32, 3, false>, Move<4, 32, 3, true>, Move<4, 64, 2, false>, Move<4, 64, 2, true>};

}  // namespace

extern "C" int MemoryLoopCount() { return std::size(kLoops); }

// The buffers start on a cache line, and their sizes are multiples of four lines.
extern "C" void MoveMemory(int loop, int ways, int threads, const void* input, int64_t input_size,
                           void* output, int64_t output_size) {
  static std::map<int, tbb::task_arena> arenas;
  const auto move_part = [&](int part) {
    kLoops[loop]({static_cast<const Vector*>(input), input_size / kLine,
                  static_cast<Vector*>(output), output_size / kLine, part, threads},
                 ways);
  };
  arenas.try_emplace(threads, threads).first->second.execute([&] {
    tbb::parallel_for(0, threads, move_part, tbb::static_partitioner());
  });
}
