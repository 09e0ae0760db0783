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
ON_LANES(Faults, Lane::kStream, Lane::kShared);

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

TEST_P(Faults, NoCallFromManyThreadsFailsWhileReplicasRestartInTurn) {
  Server second;
  const Client client =
      Value(Client::Connect(server_.socket() + ", " + second.socket(), {.lane = GetParam()}));
  std::atomic<int> calls = 0;
  std::vector<std::jthread> threads;
  for (const int64_t count : {100, 5'000, 1'500'000, 3'000'000}) {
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

}  // namespace
}  // namespace quantwire::test
