// Buffers in shared memory.

#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "absl/time/clock.h"
#include "tests/cpp/support.h"

namespace quantwire::test {
namespace {

constexpr int64_t kValues = 3'000'000;

Lane LaneFor(const Client& client, int64_t count) {
  const Tensor q = Value(client.Quantize(View(Ramp(count), {count}), kUnitInt8));
  EXPECT_TRUE(IsRamp(q.data, count));
  return q.report.lane;
}

Buffer SharedRamp(const Client& client) {
  Buffer buffer = Value(client.Empty(4 * kValues));
  EXPECT_TRUE(buffer.shared);
  std::memcpy(buffer.data.data(), Ramp(kValues).data(), buffer.data.size());
  return buffer;
}

TEST(Shared, BuffersAreOrdinaryMemoryWhereItIsOffUnlessForced) {
  const Server off({"--max-region-size=0"});
  EXPECT_FALSE(Value(off.Connect(Lane::kAuto).Empty(100)).shared);
  EXPECT_TRUE(Fails(off.Connect(Lane::kShared).Empty(100), absl::StatusCode::kFailedPrecondition,
                    "is off"));
}

TEST(Shared, BuffersLieWhereTheyCanHaveHugePages) {
  const Client client = Server::Shared().Connect(Lane::kShared);
  for (const int64_t size : {5000, (3 << 20) + 1}) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(Value(client.Empty(size)).data.data()) % (2 << 20), 0U);
  }
}

TEST(Shared, CarriesATensorLargerThanTheCapAndYieldsOnceTheCapIsTaken) {
  const Server server({"--max-region-size=1MiB", "--max-regions=1"});
  const Client first = server.Connect(Lane::kAuto);
  EXPECT_FALSE(Value(first.Empty(2 << 20)).shared);
  EXPECT_EQ(LaneFor(first, kValues), Lane::kShared);
  EXPECT_EQ(LaneFor(first, kValues), Lane::kShared);
  EXPECT_EQ(LaneFor(server.Connect(Lane::kAuto), kValues), Lane::kStream);
}

TEST(Shared, BuffersOnBothSidesNeedNoRing) {
  const Server server({"--max-regions=2"});
  const Client client = server.Connect(Lane::kShared);
  const Buffer in = SharedRamp(client);
  const Buffer out = Value(client.Empty(kValues + 3));
  Value(client.Quantize(View(in.values<float>(), {kValues}), kUnitInt8,
                        {.out = out.data.subspan(3)}));
  EXPECT_TRUE(IsRamp(out.data.subspan(3), kValues));
}

TEST(Shared, EitherSideAloneMayBeABuffer) {
  const Client client = Server::Shared().Connect(Lane::kShared);
  const Buffer in = SharedRamp(client);
  const Tensor q = Value(client.Quantize(View(in.values<float>(), {kValues}), kUnitInt8));
  EXPECT_TRUE(IsRamp(q.data, kValues));
  const Buffer out = Value(client.Empty(4 * kValues));
  Value(client.Dequantize(q, "float32", {.out = out.data}));
  EXPECT_TRUE(SameBytes(out.data, in.data));
  EXPECT_EQ(Value(client.Observe(View(in.values<float>(), {kValues}))).max.at(0), 125);
}

TEST(Shared, BuffersOutliveTheServerAndTheClientAndWorkAfterARestart) {
  Server server;
  std::optional<Client> client = server.Connect(Lane::kShared);
  const Buffer in = SharedRamp(*client);
  const Buffer out = Value(client->Empty(kValues));
  EXPECT_EQ(LaneFor(*client, kValues), Lane::kShared);
  server.Stop(SIGKILL);
  server.Start();
  Value(client->Quantize(View(in.values<float>(), {kValues}), kUnitInt8, {.out = out.data}));
  client.reset();
  server.Stop(SIGKILL);
  EXPECT_TRUE(IsRamp(out.data, kValues));
}

TEST(Shared, ACallThatTimesOutReturnsItsBufferOnlyOnceTheServerHasStopped) {
  const Server server;
  const Client client = server.Connect(Lane::kShared);
  const Buffer in = SharedRamp(client);
  const Buffer out = Value(client.Empty(kValues));
  const Tensor x = View(in.values<float>(), {kValues});

  server.Signal(SIGSTOP);
  std::atomic<bool> thawed = false;
  const std::jthread thaw([&] {
    absl::SleepFor(absl::Milliseconds(300));
    thawed = true;
    server.Signal(SIGCONT);
  });
  EXPECT_TRUE(
      Fails(client.Quantize(x, kUnitInt8, {.out = out.data, .timeout = absl::Milliseconds(100)}),
            absl::StatusCode::kDeadlineExceeded, ""));
  EXPECT_TRUE(thawed);
  std::memset(out.data.data(), 0, out.data.size());
  absl::SleepFor(absl::Milliseconds(50));
  EXPECT_TRUE(SameBytes(out.data, std::vector<std::byte>(kValues)));
  EXPECT_TRUE(IsRamp(Value(client.Quantize(x, kUnitInt8, {.out = out.data})).data, kValues));
}

TEST(Shared, AServerThatStaysFrozenIsCutOffFromTheBufferWhichKeepsItsContents) {
  const Server server;
  const Client client = server.Connect(Lane::kShared);
  const Buffer in = SharedRamp(client);
  const Buffer out = Value(client.Empty(kValues));
  const Tensor x = View(in.values<float>(), {kValues});
  const std::vector<std::byte> sevens(kValues, std::byte{7});
  std::memcpy(out.data.data(), sevens.data(), kValues);

  server.Signal(SIGSTOP);
  EXPECT_TRUE(
      Fails(client.Quantize(x, kUnitInt8, {.out = out.data, .timeout = absl::Milliseconds(100)}),
            absl::StatusCode::kDeadlineExceeded, ""));
  EXPECT_TRUE(SameBytes(out.data, sevens));
  // Writes as the server would on waking, through the file that both have mapped.
  int regions = 0;
  for (const auto& file : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    if (!read_symlink(file, gone).string().starts_with("/memfd:") || file_size(file) >= 4 * kValues)
      continue;
    regions +=
        static_cast<bool>(std::fstream(file.path()) << std::string(kValues, 'x') << std::flush);
  }
  EXPECT_EQ(regions, 1);
  EXPECT_TRUE(SameBytes(out.data, sevens));
  server.Signal(SIGCONT);
  EXPECT_TRUE(IsRamp(Value(client.Quantize(x, kUnitInt8, {.out = out.data})).data, kValues));
}

}  // namespace
}  // namespace quantwire::test
