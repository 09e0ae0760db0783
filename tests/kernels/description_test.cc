// What the stages take for granted of every format's description, and what they make of its fields.

#include <gtest/gtest.h>

#include <bit>
#include <cstdint>
#include <vector>

#include "kernels/engine/engine_impl.h"
#include "kernels/formats/format.h"
#include "kernels/stream/parameter_window.h"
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

TEST(Descriptions, MayHaveASecondScaleForTheWholeTensor) {
  const ScaleRule rule{
      .compute =
          [](const float*, const float* max, int64_t count, float tensor_scale, float* scale) {
            for (int64_t i = 0; i < count; ++i) scale[i] = max[i] * tensor_scale;
          },
      .has_tensor_scale = true};
  const Format format{.name = "made-up", .scales = &rule};
  Side side;
  side.format = &format;
  side.profile = kProfiles;
  side.tensor_scale = 8;
  side.grid = Grid(std::vector<Extent>{{32, 0, 32}}, std::vector<int64_t>{16});
  side.is_target = side.computed = true;
  side.supply.scale = Supply::kComputed;
  ParameterWindow window(side, {});
  ASSERT_EQ(window.Start({}), absl::OkStatus());
  window.Reserve(2);
  window.Compute(0, std::vector<float>{0, 0}, std::vector<float>{3, 5});
  EXPECT_EQ(*window.encoding_factor().At(1), 5);
  EXPECT_EQ(*window.decoding_factor().At(1), 5);
  EXPECT_EQ(window.Take(2).scale, (std::vector<float>{24, 40}));
}

TEST(Engine, SharesOutAndCutsShortDearWorkSooner) {
  const Engine::Impl& engine = Engines(2).back().impl();
  EXPECT_EQ(engine.PiecesFor(2 * kSearchRun), 1);
  EXPECT_GT(engine.PiecesFor(2 * kSearchRun * 256), 1);
  EXPECT_EQ(engine.ElementsPerStep(256) * 256, engine.ElementsPerStep(1));
}

}  // namespace
}  // namespace quantwire::kernels
