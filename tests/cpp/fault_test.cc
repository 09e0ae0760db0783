// Deadlines, cancellation, replicas and threads, with servers that die or freeze.

#include <atomic>
#include <csignal>
#include <thread>

#include "absl/time/clock.h"
#include "tests/cpp/support.h"

namespace quantwire::test {
namespace {

class Faults : public testing::TestWithParam<Lane> {
 protected:
  static constexpr int64_t kCount = 6'000'000;

  // Runs `fault` once, when a part of the result has been delivered.
  absl::StatusOr<Tensor> ConvertWith(const Client& client, const std::function<void()>& fault,
                                     const ConvertOptions& options = {}) {
    bool happened = false;
    const Sink sink = [&](Bytes bytes) {
      if (!std::exchange(happened, true)) fault();
      return SinkTo(codes_)(bytes);
    };
    codes_.clear();
    return client.Convert(input_, {kUnitInt8}, {.data = sink}, options);
  }

  testing::AssertionResult Works(const Client& client) {
    return IsRamp(Value(client.Quantize(View(x_, {kCount}), kUnitInt8)).data, kCount);
  }

  Server server_;
  Client client_ = server_.Connect(GetParam());
  const std::vector<float> x_ = Ramp(kCount);
  TensorSource input_{{kCount}, {.dtype = "float32"}, SourceOf(std::as_bytes(std::span(x_)))};
  std::vector<std::byte> codes_;
};
ON_BOTH_LANES(Faults);

TEST_P(Faults, ASinkSeesEachByteOnceThoughTheServerRestarts) {
  Value(ConvertWith(client_, [&] {
    server_.Stop(SIGKILL);
    server_.Start();
  }));
  EXPECT_TRUE(IsRamp(codes_, kCount));
}

TEST_P(Faults, ASourceThatIsReadOnceIsNotSentAgain) {
  input_.data.once = true;
  const auto restart = [&] {
    server_.Stop(SIGKILL);
    server_.Start();
  };
  EXPECT_TRUE(Fails(ConvertWith(client_, restart), absl::StatusCode::kUnavailable, ""));
  EXPECT_TRUE(Works(client_));
}

TEST_P(Faults, ATimeoutEndsACallToAFrozenServer) {
  ASSERT_TRUE(Works(client_));
  const absl::Time start = absl::Now();
  const auto freeze = [&] { server_.Signal(SIGSTOP); };
  EXPECT_TRUE(Fails(ConvertWith(client_, freeze, {.timeout = absl::Milliseconds(700)}),
                    absl::StatusCode::kDeadlineExceeded, ""));
  EXPECT_LT(absl::Now() - start, absl::Seconds(20));
  server_.Signal(SIGCONT);
  EXPECT_TRUE(Works(client_));
}

TEST_P(Faults, AnotherThreadCancelsACallToAFrozenServer) {
  std::stop_source stop;
  std::jthread canceller;
  const auto freeze = [&] {
    server_.Signal(SIGSTOP);
    canceller = std::jthread([&] {
      absl::SleepFor(absl::Milliseconds(50));
      stop.request_stop();
    });
  };
  EXPECT_TRUE(Fails(ConvertWith(client_, freeze, {.stop = stop.get_token()}),
                    absl::StatusCode::kCancelled, "cancelled"));
  server_.Signal(SIGCONT);
  EXPECT_TRUE(Works(client_));
}

TEST_P(Faults, ASinkMayThrow) {
  EXPECT_THROW(ConvertWith(client_, [] { throw std::length_error("full"); }).IgnoreError(),
               std::length_error);
  EXPECT_TRUE(Works(client_));
}

TEST_P(Faults, NoCallFromManyThreadsFailsWhileReplicasRestartInTurn) {
  Server second;
  const Client client =
      Value(Client::Connect(server_.socket() + ", " + second.socket(), {.lane = GetParam()}));
  std::atomic<int> calls = 0;
  std::vector<std::jthread> threads;
  for (const int64_t count : {100, 5'000, 300'000, 1'000'000}) {
    threads.emplace_back([&, count](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++calls) {
        const auto q = client.Quantize(View(std::span(x_).first(count), {count}), kUnitInt8);
        EXPECT_TRUE(q.ok() && IsRamp(q->data, count)) << q.status();
        absl::SleepFor(absl::Milliseconds(2));
      }
    });
  }
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (Server* server : {&server_, &second}) {
      server->Stop(signal);
      server->Start();
      for (const int before = calls; calls < before + 40;) absl::SleepFor(absl::Milliseconds(5));
    }
  }
}

TEST(Retries, CallsTakeTurnsOverReplicas) {
  const Server one({"--threads=1"});
  const Server two({"--threads=2"});
  const Client client = Value(Client::Connect(one.tcp() + "," + two.tcp()));
  int threads = 0;
  for (int i = 0; i < 6; ++i) threads += Value(client.GetCapabilities()).threads;
  EXPECT_EQ(threads, 9);
}

TEST(Retries, WaitForAServerThatIsBusy) {
  const Server server({"--max-streams=1"});
  const std::vector<float> x = Ramp(6'000'000);
  const Tensor tensor = View(x, {6'000'000});
  const Client impatient = Value(Client::Connect(server.tcp(), {.retries = 0}));
  const Client patient = Value(Client::Connect(server.tcp(), {.retries = 8}));
  std::jthread waiting;
  const auto while_busy = [&](const ResultHeader&) {
    EXPECT_TRUE(Fails(impatient.Quantize(tensor, kUnitInt8), absl::StatusCode::kResourceExhausted,
                      "streams"));
    waiting = std::jthread([&] { EXPECT_TRUE(patient.Quantize(tensor, kUnitInt8).ok()); });
    absl::SleepFor(absl::Milliseconds(50));
    return absl::OkStatus();
  };
  Value(impatient.Convert(tensor, {kUnitInt8}, {.header = while_busy}));
}

TEST(Retries, EndWithTheirCountOrTheTimeoutAndNameTheAddress) {
  Server server;
  server.Stop(SIGKILL);
  EXPECT_TRUE(Fails(Value(Client::Connect(server.socket(), {.retries = 1})).Health(),
                    absl::StatusCode::kUnavailable, server.socket()));
  const Client stubborn = Value(Client::Connect(server.socket(), {.retries = 1000}));
  EXPECT_TRUE(Fails(stubborn.Health({.timeout = absl::Milliseconds(200)}),
                    absl::StatusCode::kDeadlineExceeded, ""));
  server.Start();
  EXPECT_EQ(stubborn.Health(), absl::OkStatus());
}

TEST(Client, RefusesBadOptionsBeforeAnyCall) {
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  const std::string& address = Server::Shared().tcp();
  EXPECT_TRUE(Fails(Client::Connect(""), kInvalid, "HOST:PORT"));
  EXPECT_TRUE(Fails(Client::Connect(address + ","), kInvalid, "HOST:PORT"));
  EXPECT_TRUE(Fails(Client::Connect("http://" + address), kInvalid, "HOST:PORT"));
  EXPECT_TRUE(Fails(Client::Connect(address, {.retries = -1}), kInvalid, "retries"));
  EXPECT_TRUE(Fails(Client::Connect(address, {.tls_cert = "c.pem"}), kInvalid, "tls_key"));
  EXPECT_TRUE(Fails(Client::Connect(address, {.tls_ca = "/dev/null"}), kInvalid, "not a PEM"));
  EXPECT_TRUE(Fails(Client::Connect(address, {.token_file = "/dev/null"}), kInvalid, "one line"));
  EXPECT_TRUE(Fails(Client::Connect(address, {.token_file = "missing"}), kInvalid, "missing"));
}

}  // namespace
}  // namespace quantwire::test
