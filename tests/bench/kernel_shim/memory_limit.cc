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

using Line = long long __attribute__((vector_size(64)));

void StoreStreaming(Line* to, const Line& line) {
#if defined(__AVX512F__)
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), line);
#elif defined(__x86_64__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), __m128i{line[0], line[1]});
  _mm_stream_si128(reinterpret_cast<__m128i*>(to) + 1, __m128i{line[2], line[3]});
  _mm_stream_si128(reinterpret_cast<__m128i*>(to) + 2, __m128i{line[4], line[5]});
  _mm_stream_si128(reinterpret_cast<__m128i*>(to) + 3, __m128i{line[6], line[7]});
#else
  *to = line;
#endif
}

// Each step reads `reads` cache lines and writes `writes`.
struct Work {
  const Line* input;
  Line* output;
  int64_t reads;
  int64_t writes;
  int64_t steps;
};

// Walks `ways` distant parts of the buffers in turn, since the hardware prefetches each page apart.
template <int kLinesAhead, int kLocality, bool kStreaming>
void Move(const Work work, int ways) {
  Line sum = {};
  const auto step = [&](int64_t index) __attribute__((always_inline)) {
    const Line* from = work.input + index * work.reads;
    Line* to = work.output + index * work.writes;
    for (int64_t i = 0; i < work.reads; ++i) {
      if (kLinesAhead != 0) __builtin_prefetch(from + i + kLinesAhead, 0, kLocality);
      sum ^= from[i];
    }
    for (int64_t i = 0; i < work.writes; ++i) {
      if (kStreaming) {
        StoreStreaming(to + i, sum);
      } else {
        if (kLinesAhead != 0) __builtin_prefetch(to + i + kLinesAhead, 1, kLocality);
        to[i] = sum;
      }
    }
  };
  const int64_t each = work.steps / ways;
  for (int64_t i = 0; i < each; ++i) {
    for (int way = 0; way < ways; ++way) step(way * each + i);
  }
  for (int64_t i = each * ways; i < work.steps; ++i) step(i);
  // Keeps the reads where nothing is written. A copy, so that `sum` can stay in a register.
  const Line used = sum;
  asm volatile("" : : "m"(used));
}

constexpr void (*kLoops[])(Work, int) = {Move<0, 0, false>, Move<0, 0, true>,   Move<32, 3, false>,
                                         Move<32, 3, true>, Move<64, 2, false>, Move<64, 2, true>};

}  // namespace

extern "C" int MemoryLoopCount() { return std::size(kLoops); }

// The buffers are whole, aligned cache lines.
extern "C" void MoveMemory(int loop, int ways, int threads, const void* input, int64_t input_size,
                           void* output, int64_t output_size) {
  static std::map<int, tbb::task_arena> arenas;
  const int64_t steps = std::gcd(input_size / 64, output_size / 64);
  const int64_t reads = input_size / 64 / steps;
  const int64_t writes = output_size / 64 / steps;
  const auto move_part = [&](int part) {
    const int64_t first = steps * part / threads;
    kLoops[loop]({static_cast<const Line*>(input) + first * reads,
                  static_cast<Line*>(output) + first * writes, reads, writes,
                  steps * (part + 1) / threads - first},
                 ways);
  };
  arenas.try_emplace(threads, threads).first->second.execute([&] {
    tbb::parallel_for(0, threads, move_part, tbb::static_partitioner());
  });
}
