// Feeds a sequence of requests to one call of any method. Whatever they are, the call must end
// without an internal error, report only whole results, and give back all that it held.

#include "tests/fuzz/requests.h"

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string_view>

#include "common/status_macros.h"
#include "server/rpc/methods.h"

namespace quantwire::fuzz {
namespace {

// An empty tensor may have any number of groups, and so of replies. A client would hang up.
constexpr int kMaxTurns = 8;

void Require(bool condition, const std::string& what) {
  if (condition) return;
  std::printf("broken: %s\n", what.c_str());
  std::fflush(stdout);
  std::abort();
}

// Limits that small tensors can pass, and a region of shared memory.
struct Server {
  explicit Server(const std::string& isa)
      : state({.tensor_limits = {.max_parameters = 256, .max_group_span = 1024},
               .max_memory = 64 * server::kMiB,
               .max_regions = 4},
              kernels::Engine::Create({.threads = 1, .isa = isa}).value()),
        region(state.regions.Redeem(state.regions.Reserve(2 * Requests::kMaxBytes).value())),
        token(state.regions.Publish(*region)) {}

  server::State state;
  std::unique_ptr<server::Region> region;
  std::string token;
};

Server& PickServer(Dice& dice) {
  static auto* servers = [] {
    const std::vector<std::string> isas = kernels::Engine::SupportedIsas();
    return new std::deque<Server>(isas.begin(), isas.end());
  }();
  return (*servers)[dice.Below(std::ssize(*servers))];
}

// Holds the replies of the Convert methods to what the proto promises.
class ResultCheck {
 public:
  void Add(const server::Reply& reply, std::string_view method) {
    std::string bytes = reply.head;
    if (reply.data) bytes.append(reinterpret_cast<const char*>(reply.data.get()), reply.data_size);
    v1::ConvertManyResponse list;
    Require(method == "ConvertMany" ? list.ParseFromString(bytes)
                                    : list.add_results()->ParseFromString(bytes),
            "a reply parses");
    for (const v1::ConvertResponse& message : list.results()) Add(message);
  }

  bool open() const { return open_; }

 private:
  void Add(const v1::ConvertResponse& message) {
    Require(message.has_header() != open_, "a result has one header, at its start");
    if (message.has_header()) bytes_left_ = message.header().byte_count();
    bytes_left_ -= message.shared_data().size() + std::ssize(message.data());
    open_ = !message.has_report();
    Require(open_ ? bytes_left_ >= 0 : bytes_left_ == 0, "a report follows the last byte");
  }

  bool open_ = false;
  int64_t bytes_left_ = 0;
};

std::string SeveralTensors(Dice& dice, Requests& requests) {
  std::string list;
  for (int64_t left = dice.Below(4); left > 0; --left) {
    const std::string tensor = requests.ToConvert();
    wire::AppendOpening(v1::ConvertManyRequest::kTensorsFieldNumber, tensor.size(), list);
    list += tensor;
  }
  return list;
}

std::string NextRequest(Dice& dice, Requests& requests, std::string_view method) {
  std::string bytes = method == "ConvertMany"         ? SeveralTensors(dice, requests)
                      : method.starts_with("Convert") ? requests.ToConvert()
                      : method == "Observe"           ? requests.ToObserve()
                      : method == "Calibrate"         ? requests.ToCalibrate()
                                                      : dice.Take(dice.Below(256));
  while (dice.OneIn(16)) {
    const size_t at = dice.Below(std::min<int64_t>(std::ssize(bytes) + 1, 256));
    const size_t removed = dice.Below(4);
    bytes.replace(at, removed, dice.Take(dice.Below(16)));
  }
  return bytes;
}

// Each piece has its own allocation, so that a read past its end is seen.
std::vector<std::vector<std::byte>> Cut(Dice& dice, const std::string& message) {
  std::vector<std::vector<std::byte>> pieces;
  for (kernels::Bytes rest = std::as_bytes(std::span(message)); !rest.empty();) {
    const size_t size =
        dice.OneIn(2) ? std::min<size_t>(1 + dice.Below(256), rest.size()) : rest.size();
    pieces.emplace_back(rest.begin(), rest.begin() + std::ssize(rest.first(size)));
    rest = rest.subspan(size);
  }
  return pieces;
}

absl::Status Call(Dice& dice, Server& server, const server::Method& method) {
  const std::unique_ptr<server::Session> session = method.open(server.state);
  Requests requests(dice, server.token);
  ResultCheck results;
  do {
    const auto pieces = Cut(dice, NextRequest(dice, requests, method.name));
    RETURN_IF_ERROR(session->Accept({pieces.begin(), pieces.end()}));
    for (int turn = 0; session->busy(); ++turn) {
      if (turn == kMaxTurns) return absl::CancelledError();
      ASSIGN_OR_RETURN(const std::optional<server::Reply> reply, session->Advance());
      if (!reply) continue;
      Require(reply->head.size() + reply->data_size <= 4 * server::kMiB, "a reply fits in 4 MiB");
      if (std::string_view(method.name).starts_with("Convert")) results.Add(*reply, method.name);
    }
    session->Rest();
  } while (method.type == server::Method::kBidiStream && !dice.spent());
  RETURN_IF_ERROR(session->Close());
  Require(!results.open(), "a call that succeeds leaves no result unfinished");
  return absl::OkStatus();
}

void Run(std::string_view input) {
  Dice dice(input);
  Server& server = PickServer(dice);
  const std::span<const server::Method> methods = server::Methods();
  // The first five take tensors or statistics.
  const server::Method& method = dice.Pick(dice.OneIn(8) ? methods : methods.first(5));
  {
    const auto loan =
        server.state.regions.Borrow("", {server.token, 0, Requests::kMaxBytes}).value();
    dice.Fill(loan.bytes.size())
        .copy(reinterpret_cast<char*>(loan.bytes.data()), loan.bytes.size());
  }
  const absl::Status status = Call(dice, server, method);
  Require(status.ok() || absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status) ||
              absl::IsNotFound(status) || absl::IsCancelled(status),
          "an error is the client's, but this is " + status.ToString());
  Require(server.state.memory.used() == 0 && !server.region->in_use(),
          "an ended call holds nothing");
}

}  // namespace
}  // namespace quantwire::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  quantwire::fuzz::Run({reinterpret_cast<const char*>(data), size});
  return 0;
}
