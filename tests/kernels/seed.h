#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>

namespace quantwire::kernels {

// Fixed by the running test's name, and under --gtest_shuffle also by GoogleTest's seed.
inline uint64_t TestSeed() {
  const testing::UnitTest& run = *testing::UnitTest::GetInstance();
  uint64_t seed = GTEST_FLAG_GET(shuffle) ? run.random_seed() : 0;
  for (const char letter : std::string(run.current_test_info()->name())) seed = seed * 131 + letter;
  return seed;
}

}  // namespace quantwire::kernels
