#include "server/server.h"

#include <grpc/grpc.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <future>
#include <optional>
#include <thread>
#include <utility>

#include "common/grpc_lifetime.h"
#include "common/status_macros.h"
#include "kernels/reference/self_check.h"
#include "server/core/log.h"
#include "server/core/out_of_memory.h"
#include "server/core/state.h"
#include "server/net/address.h"
#include "server/net/dispatcher.h"
#include "server/net/event_loop.h"
#include "server/net/http.h"
#include "server/net/local_transport.h"
#include "server/net/security.h"
#include "server/net/side_socket.h"

namespace quantwire::server {
namespace {

// How long the last replies get to reach their clients, and those to hang up, before connections
// are closed. A client's gRPC writes to standard error when one is closed on it.
constexpr std::chrono::milliseconds kLinger{250};

Clock::duration Seconds(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

int ClampToInt(double value) { return static_cast<int>(std::min<double>(value, INT_MAX)); }

void ConfigureTransport(const Config& config, grpc::ServerBuilder& builder) {
  // Calls check max_message_size themselves, to name it. These two bound what gRPC buffers before
  // a call sees it; the quota also narrows the flow-control windows as memory fills.
  const int64_t hard_message_limit = 2 * config.max_message_size;
  builder.SetMaxReceiveMessageSize(ClampToInt(static_cast<double>(hard_message_limit)));
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(config.max_memory + hard_message_limit));

  // A small compressed message could unpack to any size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  // By default a second server could take the same port and half its connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // By default a client that pings more often than every 5 minutes is dropped.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
  if (config.max_connection_age > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               ClampToInt(config.max_connection_age * 1000));
  }
}

// gRPC does not say, so the attempt is made again.
absl::Status WhyNotListening(Address address) {
  RETURN_IF_ERROR(Listen(address).status());
  if (address.is_unix()) unlink(address.path.c_str());
  return CannotListen(address, "Address already in use");
}

}  // namespace

// Members are destroyed from the last to the first, and each may use those before it.
struct Server::Impl {
  Impl(const Config& config, kernels::Engine engine) : state(config, std::move(engine)) {}
  ~Impl();

  absl::Status Start();
  absl::Status Prepare(const Address& address);
  absl::Status StartGrpc();
  void StopAccepting();

  State state;
  std::vector<Address> addresses;
  std::optional<Address> http_address;
  std::unique_ptr<Security> security;
  std::unique_ptr<EventLoop> loop;
  HttpServer http;
  std::vector<std::unique_ptr<SideSocket>> side_sockets;
  std::unique_ptr<Dispatcher> dispatcher;
  std::unique_ptr<grpc::Server> grpc;
  std::future<void> shutdown;
};

absl::Status Server::Impl::Start() {
  const Config& config = state.config;
  KeepGrpcInitialized();
  state.metrics.AddCounter("quantwire_dropped_log_lines_total", "Log lines that were left out.",
                           [] { return static_cast<double>(DroppedLogLines()); });
  ASSIGN_OR_RETURN(security, Security::Create(config));
  ASSIGN_OR_RETURN(loop, EventLoop::Create());
  if (config.listen.empty()) return absl::InvalidArgumentError("--listen needs an address");
  for (const std::string& text : config.listen) {
    ASSIGN_OR_RETURN(addresses.emplace_back(), Address::Parse(text));
    RETURN_IF_ERROR(Prepare(addresses.back()));
  }
  if (!config.http_listen.empty()) {
    ASSIGN_OR_RETURN(http_address, Address::Parse(config.http_listen));
    ASSIGN_OR_RETURN(http, ServeHttp(*loop, state, *http_address));
  }
  RETURN_IF_ERROR(StartGrpc());
  loop->Start([this] {
    dispatcher->Tick();
    state.regions.ExpireTickets();
    IfMemoryAllows([this] { security->Refresh(); });
  });
  return absl::OkStatus();
}

absl::Status Server::Impl::Prepare(const Address& address) {
  if (!address.is_unix()) return absl::OkStatus();
  // gRPC would unlink a live server's socket.
  RETURN_IF_ERROR(ClearSocketPath(address));
  if (state.config.max_region_size > 0) {
    ASSIGN_OR_RETURN(auto side_socket, SideSocket::Open(*loop, state, address));
    side_sockets.push_back(std::move(side_socket));
  }
  return absl::OkStatus();
}

absl::Status Server::Impl::StartGrpc() {
  grpc::ServerBuilder builder;
  ConfigureTransport(state.config, builder);
  if (std::ranges::all_of(addresses, &Address::is_local)) TuneForLocalClients(builder);
  const std::shared_ptr<grpc::ServerCredentials> credentials = security->MakeCredentials();
  std::vector<int> ports(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    builder.AddListeningPort(addresses[i].ToString(), credentials, &ports[i]);
  }
  dispatcher = std::make_unique<Dispatcher>(state, *security, builder);
  grpc = builder.BuildAndStart();
  if (grpc) dispatcher->Start();
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (ports[i] == 0) return WhyNotListening(addresses[i]);
    if (addresses[i].is_unix())
      RETURN_IF_ERROR(SetSocketMode(addresses[i], state.config.socket_mode));
    addresses[i].port = ports[i];
  }
  return grpc ? absl::OkStatus() : absl::InternalError("gRPC did not start");
}

void Server::Impl::StopAccepting() {
  state.phase = Phase::kDraining;
  for (const auto& side_socket : side_sockets) side_socket->StopListening();
  // Shutdown tells clients to go elsewhere, and then waits for each to hang up, which an idle one
  // may be slow to do. So the wait that counts is the one for calls.
  shutdown = std::async(std::launch::async, [this] { grpc->Shutdown(); });
}

Server::Impl::~Impl() {
  if (grpc) {
    if (!shutdown.valid()) StopAccepting();
    // Cancelling before Shutdown has closed the listeners would miss a new connection.
    for (auto wait = kLinger; shutdown.wait_for(wait) != std::future_status::ready;
         wait = std::chrono::milliseconds(5)) {
      grpc_server_cancel_all_calls(grpc->c_server());
    }
  }
  if (dispatcher) dispatcher->Stop();
  if (loop) loop->Stop();
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Config& config) {
  ASSIGN_OR_RETURN(kernels::Engine engine, kernels::Engine::Create(config.engine));
  RETURN_IF_ERROR(reference::SelfCheck(engine));
  auto impl = std::make_unique<Impl>(config, std::move(engine));
  RETURN_IF_ERROR(impl->Start());
  return std::unique_ptr<Server>(new Server(std::move(impl)));
}

Server::Server(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Server::~Server() = default;

int64_t Server::Drain() {
  impl_->state.phase = Phase::kNotReady;
  std::this_thread::sleep_for(Seconds(impl_->state.config.shutdown_delay));
  impl_->StopAccepting();
  impl_->dispatcher->AwaitCalls(Clock::now() + Seconds(impl_->state.config.shutdown_grace));
  return impl_->state.streams.used();
}

std::vector<std::string> Server::addresses() const {
  std::vector<std::string> texts;
  texts.reserve(impl_->addresses.size());
  for (const Address& address : impl_->addresses) texts.push_back(address.ToString());
  return texts;
}

std::string Server::http_address() const {
  return impl_->http_address ? impl_->http_address->ToString() : "";
}

std::vector<std::string> Server::exposed_addresses() const {
  std::vector<std::string> texts;
  for (const Address& address : impl_->addresses) {
    if (!address.is_local()) texts.push_back(address.ToString());
  }
  return texts;
}

const kernels::Engine& Server::engine() const { return impl_->state.engine; }

}  // namespace quantwire::server
