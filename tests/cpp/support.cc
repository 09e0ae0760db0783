#include "tests/cpp/support.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <random>
#include <sstream>

#include "absl/time/clock.h"

namespace quantwire::test {
namespace {

constexpr int kLargest = 125;
constexpr int kPeriod = 2 * kLargest + 1;

// Tests compile without optimization, so they copy and compare whole periods.
template <class T>
std::vector<T> RampOf(int64_t count) {
  std::vector<T> values;
  values.reserve(count + kPeriod);
  for (int i = 0; i < kPeriod; ++i) values.push_back(static_cast<T>(i - kLargest));
  values.resize(count + kPeriod);
  for (int64_t at = kPeriod; at < count; at += kPeriod) {
    std::memcpy(&values[at], values.data(), kPeriod * sizeof(T));
  }
  values.resize(count);
  return values;
}

std::string ReadAll(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace

Server::Server(std::vector<std::string> flags) : flags_(std::move(flags)) {
  char folder[] = "/tmp/qw-XXXXXX";
  folder_ = mkdtemp(folder);
  flags_.insert(flags_.begin(), {SERVER_PATH, "--exit-with-stdin", "--http-listen=127.0.0.1:0",
                                 "--listen=127.0.0.1:0," + socket()});
  Start();
}

Server::~Server() {
  Stop(SIGKILL);
  std::filesystem::remove_all(folder_);
}

Server& Server::Shared() {
  static Server server;
  return server;
}

void Server::Start() {
  std::vector<char*> arguments(flags_.size() + 1);
  for (size_t i = 0; i < flags_.size(); ++i) arguments[i] = flags_[i].data();
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("no pipe");
  const std::filesystem::path log = folder_ / "log";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[0], 0);
  posix_spawn_file_actions_addopen(&actions, 2, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn(&process_, SERVER_PATH, &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[0]);
  input_ = ends[1];

  for (int tries = 0; tries < 6000; ++tries, absl::SleepFor(absl::Milliseconds(5))) {
    const std::string text = ReadAll(log);
    const size_t line = text.find("\"listening\"");
    if (text.find('\n', line) == std::string::npos) continue;
    const auto address = [&](const char* key) {
      const size_t at = text.find("127.0.0.1:", text.find(key, text.rfind('{', line)));
      return text.substr(at, text.find('"', at) - at);
    };
    tcp_ = address("\"addresses\"");
    http_port_ = std::stoi(address("\"http\"").substr(std::strlen("127.0.0.1:")));
    return;
  }
  throw std::runtime_error("the server did not start: " + ReadAll(log));
}

double Server::Metric(const std::string& name) const {
  const int link = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address{AF_INET, htons(http_port_), {htonl(INADDR_LOOPBACK)}, {}};
  const std::string request = "GET /metrics HTTP/1.0\r\n\r\n";
  if (connect(link, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      write(link, request.data(), request.size()) < 0) {
    throw std::runtime_error("no metrics");
  }
  std::stringstream page;
  char buffer[4096];
  for (ssize_t size = 0; (size = read(link, buffer, sizeof buffer)) > 0;) page.write(buffer, size);
  close(link);
  double sum = 0;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with(name)) sum += std::stod(line.substr(line.rfind(' ')));
  }
  return sum;
}

void Server::Signal(int number) const {
  if (process_ <= 0) return;
  kill(process_, number);
  // Its threads run on until one of them has taken the signal.
  if (number == SIGSTOP) waitpid(process_, nullptr, WUNTRACED);
}

void Server::Stop(int signal) {
  if (process_ <= 0) return;
  Signal(signal);
  waitpid(std::exchange(process_, 0), nullptr, 0);
  close(input_);
  const std::string log = ReadAll(folder_ / "log");
  if (log.find("Sanitizer") != std::string::npos) ADD_FAILURE() << log;
}

Client Server::Connect(Lane lane) const {
  return Value(lane == Lane::kEmbedded ? Client::Embedded()
                                       : Client::Connect(socket(), {.lane = lane}));
}

testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                               const std::string& words) {
  if (status.code() == code && status.message().find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the status is " << status;
}

testing::AssertionResult SameBytes(Bytes a, Bytes b) {
  if (a.size() != b.size()) {
    return testing::AssertionFailure() << a.size() << " bytes against " << b.size();
  }
  if (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "byte " << std::mismatch(a.begin(), a.end(), b.begin()).first - a.begin() << " differs";
}

std::vector<float> Gaussian(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

std::vector<float> Ramp(int64_t count) { return RampOf<float>(count); }

testing::AssertionResult IsRamp(Bytes codes, int64_t count) {
  const std::vector<int8_t> expected = RampOf<int8_t>(count);
  return SameBytes(codes, std::as_bytes(std::span(expected)));
}

Source SourceOf(Bytes bytes) {
  return {.size = std::ssize(bytes), .read = [bytes](int64_t offset, MutableBytes into) {
            std::memcpy(into.data(), &bytes[offset], into.size());
            return absl::OkStatus();
          }};
}

Sink SinkTo(std::vector<std::byte>& bytes) {
  return [&bytes](Bytes more) {
    bytes.insert(bytes.end(), more.data(), more.data() + more.size());
    return absl::OkStatus();
  };
}

}  // namespace quantwire::test
