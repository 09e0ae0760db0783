#include "kernels/engine/float_mode.h"

namespace quantwire::kernels {
namespace {

#ifdef __x86_64__
constexpr uint64_t kStandardMode = 0x1f80;
// The lowest six bits only record what has happened.
uint64_t ReadMode() { return __builtin_ia32_stmxcsr() & ~0x3fU; }
void WriteMode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kStandardMode = 0;
uint64_t ReadMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void WriteMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
// Other processors run in the mode that they are given.
constexpr uint64_t kStandardMode = 0;
uint64_t ReadMode() { return kStandardMode; }
void WriteMode(uint64_t /*mode*/) {}
#endif

}  // namespace

// Inlined, these could be moved past the arithmetic that they guard.
[[gnu::noinline]] StandardFloatMode::StandardFloatMode() : hosts_(ReadMode()) {
  if (hosts_ != kStandardMode) WriteMode(kStandardMode);
}

[[gnu::noinline]] StandardFloatMode::~StandardFloatMode() {
  if (hosts_ != kStandardMode) WriteMode(hosts_);
}

}  // namespace quantwire::kernels
