// Dear conversions: their importance, and how replicas share them.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/cpp/support.h"

namespace quantwire::test {
namespace {

// A DNS server on loopback, for which every name is 127.0.0.1 and 127.0.0.2.
class TwoAddresses {
 public:
  TwoAddresses() {
    socklen_t size = sizeof address_;
    auto* address = reinterpret_cast<sockaddr*>(&address_);
    if (bind(socket_, address, size) != 0 || getsockname(socket_, address, &size) != 0) {
      throw std::runtime_error("no port");
    }
    thread_ = std::thread([this] {
      while (Answer()) continue;
    });
  }

  ~TwoAddresses() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  std::string Target(const std::string& port) const {
    return absl::StrCat("dns://127.0.0.1:", ntohs(address_.sin_port), "/replicas.test:", port);
  }

 private:
  bool Answer() const {
    using std::string_literals::operator""s;
    std::string packet(512, '\0');
    sockaddr_in asker{};
    socklen_t size = sizeof asker;
    auto* to = reinterpret_cast<sockaddr*>(&asker);
    if (recvfrom(socket_, packet.data(), packet.size(), 0, to, &size) <= 0) return false;
    // A header of 12 bytes, the name, and two bytes each of type and class.
    packet.resize(packet.find('\0', 12) + 5);
    const bool wants_ipv4 = packet[packet.size() - 3] == 1;
    packet.replace(2, 10, "\x81\x80\0\1\0"s + (wants_ipv4 ? '\2' : '\0') + "\0\0\0\0"s);
    for (const char last : wants_ipv4 ? "\1\2"s : ""s) {
      packet += "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\x7f\0\0"s + last;
    }
    sendto(socket_, packet.data(), packet.size(), 0, to, size);
    return true;
  }

  const int socket_ = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  std::thread thread_;
};

const Encoding kQ4K{.dtype = "q4_k"};

std::vector<float> Weights(int64_t count) {
  std::vector<float> weights = Gaussian(count, 2);
  for (float& weight : weights) weight *= weight;
  return weights;
}

// Three experts, each of several parts and a short one.
const Tensor& Experts() {
  static const std::vector<float> values = Gaussian(int64_t{3} * 2001 * 768);
  static const Tensor experts = View(values, {3, 2001, 768});
  return experts;
}

Tensor InOnePiece(const Tensor& x, const Encoding& target, const ConvertOptions& options = {}) {
  return Value(Value(Client::Embedded()).Quantize(x, target, options));
}

using Importance = LaneTest;
ON_EVERY_LANE(Importance);

TEST_P(Importance, ChangesTheBytesAndIsChecked) {
  const std::vector<float> values = Gaussian(1024);
  const Tensor x = View(values, {4, 256});
  ConvertOptions options{.importance = Weights(256)};
  const Tensor q = Value(client_.Quantize(x, kQ4K, options));
  EXPECT_TRUE(SameBytes(q.data, InOnePiece(x, kQ4K, options).data));
  EXPECT_FALSE(SameBytes(q.data, InOnePiece(x, kQ4K).data));
  EXPECT_TRUE(Fails(client_.Quantize(x, {.dtype = "int8"}, options), kInvalid, "takes none"));
  options.importance[7] = -1;
  EXPECT_TRUE(Fails(client_.Quantize(x, kQ4K, options), kInvalid, "importance[7] is -1"));
  options.importance.pop_back();
  EXPECT_TRUE(Fails(client_.Quantize(x, kQ4K, options), kInvalid, "importance has 255 values"));
}

class Spread : public testing::Test {
 protected:
  // Each has had at least a quarter of the tensor.
  void ExpectBothBusy(const Server& second) {
    EXPECT_GT(a_.Metric("quantwire_elements_total"), 3 * 2001 * 768 / 4);
    EXPECT_GT(second.Metric("quantwire_elements_total"), 3 * 2001 * 768 / 4);
  }

  // Sends `signal` to the second replica once the first bytes are delivered.
  void ExpectToOutlast(int signal, const Client& client, const Server& second) {
    std::vector<std::byte> codes;
    const Sink sink = [&](Bytes bytes) {
      if (codes.empty()) second.Signal(signal);
      return SinkTo(codes)(bytes);
    };
    TensorSource input{Experts().shape, Experts().encoding, SourceOf(Experts().data)};
    input.data.once = true;
    Value(client.Convert(input, {kQ4K}, {.data = sink}));
    EXPECT_TRUE(SameBytes(codes, InOnePiece(Experts(), kQ4K).data));
  }

  const Server a_{{"--threads=1"}};
  const Server b_{{"--threads=1"}};
  const Client client_ = Value(Client::Connect(a_.tcp() + "," + b_.socket()));
};

TEST_F(Spread, KeepsEachReplicaBusyWithOneTensor) {
  Value(client_.Quantize(Experts(), kQ4K));
  ExpectBothBusy(b_);
}

TEST_F(Spread, CutsASmallTensorSoThatEachReplicaHasAPart) {
  const std::vector<float> values = Gaussian(200 * 1024);
  const Tensor x = View(values, {200, 1024});
  EXPECT_TRUE(SameBytes(Value(client_.Quantize(x, kQ4K)).data, InOnePiece(x, kQ4K).data));
  EXPECT_EQ(a_.Metric("quantwire_tensors_total") + b_.Metric("quantwire_tensors_total"), 2);
}

TEST_F(Spread, GivesTheBytesAndTheReportOfOnePiece) {
  std::vector<float> values(Experts().values<float>().begin(), Experts().values<float>().end());
  values[5] = values[values.size() - 5] = NAN;
  const Tensor x = View(values, Experts().shape);
  const auto check = [&](const Tensor& input, const Encoding& to, const ConvertOptions& options) {
    const Tensor expected = InOnePiece(input, to, options);
    const Tensor q = Value(client_.Quantize(input, to, options));
    EXPECT_TRUE(SameBytes(q.data, expected.data)) << to.dtype;
    EXPECT_TRUE(q.shape == expected.shape && q.encoding == expected.encoding);
    EXPECT_EQ(q.report.count, expected.report.count);
    EXPECT_EQ(q.report.nan_count, expected.report.nan_count);
    EXPECT_EQ(q.report.error.has_value(), options.measure_error);
  };
  check(x, {.dtype = "q6_k"}, {.importance = Weights(768)});
  check(x, {.dtype = "q4_0"}, {.importance = Weights(int64_t{3} * 768)});
  check(View(values, {std::ssize(values)}), {.dtype = "q3_k"}, {});
  check(InOnePiece(x, {.dtype = "q8_0"}), kQ4K, {});
  check(x, kQ4K, {.begin = {2, 1, 256}, .measure_error = true});
}

TEST_F(Spread, NamesTheShapeOfTheWholeInAnError) {
  EXPECT_TRUE(Fails(client_.Quantize(Experts(), kQ4K, {.importance = Weights(5)}), kInvalid,
                    "shape [3, 2001, 768]"));
}

TEST_F(Spread, OutlastsAReplicaThatIsKilled) { ExpectToOutlast(SIGKILL, client_, b_); }

TEST_F(Spread, EndsItsPartsWhenASinkFailsOrItIsCancelled) {
  std::stop_source stop;
  const Sink freeze = [&](Bytes) {
    a_.Signal(SIGSTOP);
    b_.Signal(SIGSTOP);
    stop.request_stop();
    return absl::OkStatus();
  };
  const Sink fail = [](Bytes) { return absl::DataLossError("full"); };
  EXPECT_EQ(client_.Convert(Experts(), {kQ4K}, {.data = fail}).status(),
            absl::DataLossError("full"));
  EXPECT_TRUE(
      Fails(client_.Convert(Experts(), {kQ4K}, {.data = freeze}, {.stop = stop.get_token()}),
            absl::StatusCode::kCancelled, ""));
}

TEST_F(Spread, TakesOnePartAtATimeToAServerWithRoomForOne) {
  const Server narrow({"--max-streams=1"});
  const Client client = Value(Client::Connect(narrow.tcp(), {.retries = 1}));
  EXPECT_TRUE(
      SameBytes(Value(client.Quantize(Experts(), kQ4K)).data, InOnePiece(Experts(), kQ4K).data));
}

TEST_F(Spread, ReachesEveryAddressOfAName) {
  const std::string port = a_.tcp().substr(a_.tcp().find(':') + 1);
  const Server second({"--threads=1", "--listen=127.0.0.2:" + port});
  const TwoAddresses names;
  const Client client = Value(Client::Connect(names.Target(port)));
  Value(client.Quantize(Experts(), kQ4K));
  ExpectBothBusy(second);
  ExpectToOutlast(SIGKILL, client, second);
}

}  // namespace
}  // namespace quantwire::test
