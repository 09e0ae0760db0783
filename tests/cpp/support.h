// Real servers and sample data for the client's tests.

#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <array>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "quantwire/client.h"

namespace quantwire::test {

// A quantwire-server on a free loopback port and a Unix socket.
class Server {
 public:
  explicit Server(std::vector<std::string> flags = {});
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  // One with default flags, for tests that leave it as they found it.
  static Server& Shared();

  const std::string& tcp() const { return tcp_; }
  std::string socket() const { return "unix:" + (folder_ / "socket").string(); }
  // With kEmbedded, a client that leaves this server alone.
  Client Connect(Lane lane) const;

  // The sum of a metric over its labels.
  double Metric(const std::string& name) const;

  void Signal(int number) const;
  // Sends the signal and waits for the end.
  void Stop(int signal);
  // On the same Unix socket.
  void Start();

 private:
  std::vector<std::string> flags_;
  std::filesystem::path folder_;
  std::string tcp_;
  int http_port_ = 0;
  pid_t process_ = 0;
  int input_ = -1;
};

template <class T>
T Value(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                               const std::string& words);

template <class T>
testing::AssertionResult Fails(const absl::StatusOr<T>& result, absl::StatusCode code,
                               const std::string& words) {
  return Fails(result.status(), code, words);
}

testing::AssertionResult SameBytes(Bytes a, Bytes b);

template <class T>
Bytes BytesOf(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

inline constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

std::vector<float> Gaussian(int64_t count, unsigned seed = 1);
// Whole numbers from -125 to 125, so that a scale of 1 gives them back as codes.
std::vector<float> Ramp(int64_t count);
// Whether `codes` are those of a Ramp.
testing::AssertionResult IsRamp(Bytes codes, int64_t count);
inline const Encoding kUnitInt8{.dtype = "int8", .scale = {1}};

Source SourceOf(Bytes bytes);
Sink SinkTo(std::vector<std::byte>& bytes);

class LaneTest : public testing::TestWithParam<Lane> {
 protected:
  Client client_ = Server::Shared().Connect(GetParam());
};

inline std::string NameOfLane(const testing::TestParamInfo<Lane>& lane) {
  return std::array{"Auto", "Stream", "Shared", "Embedded"}[static_cast<int>(lane.param)];
}

#define ON_LANES(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(Lane, Suite, testing::Values(__VA_ARGS__), NameOfLane)
#define ON_EVERY_LANE(Suite) ON_LANES(Suite, Lane::kStream, Lane::kShared, Lane::kEmbedded)

}  // namespace quantwire::test
