// What only the embedded backend has: its options, and the caller's own threads and buffers.

#include <cfenv>

#include "tests/cpp/support.h"

namespace quantwire::test {
namespace {

absl::StatusOr<Client> EmbeddedOn(const char* isa, int threads) {
  setenv("QUANTWIRE_ISA", isa, 1);
  absl::StatusOr<Client> client = Client::Embedded({.threads = threads});
  unsetenv("QUANTWIRE_ISA");
  return client;
}

TEST(Embedded, GivesAServersBytesOnAnyThreadsAndInstructionSet) {
  // Far more than the 131,072 elements from which work is split.
  const std::vector<float> x = Gaussian(2001 * 1024);
  const Tensor input = View(x, {2001, 1024});
  const Client remote = Server::Shared().Connect(Lane::kAuto);
  for (const Encoding& target :
       {Encoding{.dtype = "int8"}, {.dtype = "uint4", .axis = 0}, {.dtype = "q5_1"}}) {
    const Tensor expected = Value(remote.Quantize(input, target));
    for (const auto& [threads, isa] : {std::pair{1, "auto"}, {2, "scalar"}, {5, "auto"}}) {
      const Tensor q = Value(Value(EmbeddedOn(isa, threads)).Quantize(input, target));
      EXPECT_TRUE(SameBytes(q.data, expected.data));
      EXPECT_TRUE(q.encoding == expected.encoding);
      EXPECT_EQ(q.report.lane, Lane::kEmbedded);
    }
  }
}

TEST(Embedded, HasItsOptionsAndAServersLimits) {
  const Capabilities own = Value(Value(EmbeddedOn("scalar", 3)).GetCapabilities());
  const Capabilities served = Value(Server::Shared().Connect(Lane::kAuto).GetCapabilities());
  EXPECT_EQ(own.threads, 3);
  EXPECT_EQ(own.isa, "scalar");
  EXPECT_EQ(own.version, served.version);
  EXPECT_EQ(own.types.size(), served.types.size());
  EXPECT_EQ(own.limits.max_message_size, served.limits.max_message_size);
  EXPECT_EQ(own.limits.max_parameters, served.limits.max_parameters);
  EXPECT_EQ(own.limits.max_group_span, served.limits.max_group_span);
  EXPECT_TRUE(Fails(EmbeddedOn("mmx", 1), kInvalid, "mmx"));
  EXPECT_TRUE(Fails(Client::Embedded({.threads = -1}), kInvalid, "threads"));
  EXPECT_TRUE(
      Fails(Client::Connect("127.0.0.1:1", {.lane = Lane::kEmbedded}), kInvalid, "Embedded"));
}

TEST(Embedded, FailsWithAServersStatus) {
  const std::vector<float> x = Ramp(24);
  const auto failures = [&](const Client& client) {
    const Tensor wide{
        .shape = {2, 5'000'000}, .encoding = {.dtype = "float32"}, .data = BytesOf(x)};
    return std::vector{
        client.Quantize(View(x, {4, 6}), {.dtype = "int7"}).status(),
        client.Quantize(View(x, {4, 6}), {.dtype = "int8", .scale = {1, 2}}).status(),
        client.Quantize(View(x, {5, 6}), kUnitInt8).status(),
        client.Quantize(View(x, {4, 6}), kUnitInt8, {.begin = {9, 0}}).status(),
        client.Observe(wide, {.axis = 1}).status()};
  };
  const std::vector<absl::Status> own = failures(Value(Client::Embedded()));
  EXPECT_EQ(own, failures(Server::Shared().Connect(Lane::kStream)));
  EXPECT_TRUE(Fails(own.back(), absl::StatusCode::kResourceExhausted, "max_parameters"));
}

TEST(Embedded, NeitherFollowsNorChangesTheCallersRounding) {
  const std::vector<float> x = Gaussian(2'000'000);
  const Tensor input = View(x, {2000, 1000});
  const Encoding rows{.dtype = "int8", .axis = 0};
  const Client client = Value(Client::Embedded({.threads = 2}));
  const Tensor expected = Value(client.Quantize(input, rows));
  std::fesetround(FE_UPWARD);
  const absl::StatusOr<Tensor> q = client.Quantize(input, rows);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(SameBytes(Value(q).data, expected.data));
  EXPECT_TRUE(q->encoding == expected.encoding);
}

}  // namespace
}  // namespace quantwire::test
