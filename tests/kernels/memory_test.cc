// No conversion or observation holds more of the heap than its MemoryBound. This is a program of
// its own, since it replaces the allocator with one that counts.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <string>
#include <vector>

#include "kernels/reference/groups.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/describe.h"
#include "tests/kernels/feed.h"
#include "tests/kernels/seed.h"

namespace {

// Each block comes after this much room, which ends with the bytes that were counted for it.
constexpr size_t kFront = 128;

std::atomic<int64_t> held = 0;
std::atomic<int64_t> peak = 0;
quantwire::kernels::Watch watch;

void* Allocate(size_t size) {
  void* block = nullptr;
  if (posix_memalign(&block, kFront, kFront + size) != 0) throw std::bad_alloc();
  auto* start = reinterpret_cast<int64_t*>(static_cast<char*>(block) + kFront);
  start[-1] = watch.in_kernels ? static_cast<int64_t>(size) : 0;
  const int64_t now = held += start[-1];
  for (int64_t most = peak; most < now && !peak.compare_exchange_weak(most, now);) {
  }
  return start;
}

[[gnu::noinline]] void Free(void* memory) {
  if (memory == nullptr) return;
  held -= static_cast<int64_t*>(memory)[-1];
  std::free(static_cast<char*>(memory) - kFront);
}

}  // namespace

void* operator new(size_t size) { return Allocate(size); }
void* operator new(size_t size, std::align_val_t /*alignment*/) { return Allocate(size); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return Allocate(size); }
void operator delete(void* memory) noexcept { Free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { Free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { Free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  Free(memory);
}

namespace quantwire::kernels {
namespace {

template <class Work>
void ExpectWithinBound(const Engine& engine, const Work& work, const Case& which, Feeding feeding) {
  const int64_t before = held;
  peak = before;
  feeding.watch = &watch;
  ASSERT_EQ(Feed(engine, work, which.input, feeding).status(), absl::OkStatus());
  EXPECT_GT(peak - before, 0);
  EXPECT_LE(peak - before, watch.bound)
      << Describe(which.conversion) << "\n  " << Describe(engine, feeding);
}

void ExpectBothWithinBounds(const Case& which, const Feeding& feeding, Random& random) {
  const Engine& engine = Engines(random.Pick({1, 2, 3})).back();
  ExpectWithinBound(engine, which.conversion, which, feeding);
  const Input& tensor = which.conversion.input;
  const Observation observation{tensor, RandomGranularity(reference::SliceShape(tensor), random),
                                random.OneIn(2)};
  ExpectWithinBound(engine, observation, which, feeding);
}

TEST(MemoryBound, HoldsForRandomCases) {
  Random random(TestSeed());
  for (const auto& [elements, cases] : {std::pair(500, 600), {30'000, 150}, {1'000'000, 8}}) {
    for (int i = 0; i < cases && !HasFailure(); ++i) {
      const Case which = RandomCase({.elements = elements, .normalized = i % 4 == 0}, random);
      ExpectBothWithinBounds(which, RandomFeeding(which, random), random);
    }
  }
}

TEST(MemoryBound, HoldsAndIsSmallForASliceOfAPackedTensorThatArrivesWhole) {
  Random random(TestSeed());
  for (const std::string dtype : {"q4_0", "int4", "int2", "bit"}) {
    Encoding source{.dtype = dtype};
    if (dtype.starts_with("int")) source.parameters.scale = {0.5f};
    const Conversion conversion{{{1024, 1024}, source, {1, 0}}, {.dtype = "int8"}};
    const Case which{conversion, RandomInput(conversion, random)};
    ExpectWithinBound(Engines(2).back(), conversion, which, {});
    EXPECT_LT(watch.bound, 64 << 10) << dtype;
    ExpectWithinBound(Engines(2).back(), conversion, which, {.max_piece = 10'000});
  }
}

}  // namespace
}  // namespace quantwire::kernels
