// What the stages take for granted of every format's description.

#include <gtest/gtest.h>

#include <bit>
#include <cstdint>

#include "kernels/engine/engine_impl.h"
#include "kernels/formats/format.h"
#include "tests/kernels/feed.h"

namespace quantwire::kernels {
namespace {

TEST(Descriptions, FitTheBuffersOfTheStages) {
  for (const Format& format : FormatsOf(kScalarLoops)) {
    EXPECT_TRUE(std::has_single_bit(static_cast<uint64_t>(format.unit_elements))) << format.name;
    EXPECT_LE(format.unit_elements, kRunMultiple) << format.name;
    EXPECT_LE(format.unit_bytes, kMaxUnitBytes) << format.name;
    const bool searches = format.cost > 1 || format.weighting.encode != nullptr;
    EXPECT_TRUE(!searches || format.has_headers()) << format.name;
  }
}

TEST(Engine, SharesOutAndCutsShortDearWorkSooner) {
  const Engine::Impl& engine = Engines(2).back().impl();
  EXPECT_EQ(engine.PiecesFor(2 * kSearchRun), 1);
  EXPECT_GT(engine.PiecesFor(2 * kSearchRun * 256), 1);
  EXPECT_EQ(engine.ElementsPerStep(256) * 256, engine.ElementsPerStep(1));
}

}  // namespace
}  // namespace quantwire::kernels
