#include "client/cpp/src/remote/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>
#include <system_error>
#include <type_traits>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cpp/src/remote/liveness.h"
#include "common/grpc_lifetime.h"
#include "common/status_macros.h"
#include "quantwire/kernels/catalog.h"

namespace quantwire::internal {
namespace {

constexpr absl::Duration kFirstBackoff = absl::Milliseconds(100);
constexpr absl::Duration kMaxBackoff = absl::Seconds(2);

absl::StatusOr<std::string> ReadFile(const char* option, const std::string& path) {
  if (const size_t at = path.find("://"); at != std::string::npos && at < path.find('/')) {
    return absl::InvalidArgumentError(
        absl::StrCat(option, ": ", path, " is a URL, but must be the path of a local file"));
  }
  const std::ifstream file(path, std::ios::binary);
  if (!file) {
    return absl::InvalidArgumentError(
        absl::StrCat(option, ": cannot read ", path, ": ", std::generic_category().message(errno)));
  }
  std::ostringstream text;
  text << file.rdbuf();
  return std::string(absl::StripPrefix(text.str(), "\xEF\xBB\xBF"));
}

absl::StatusOr<std::string> ReadPem(const char* option, const std::string& path) {
  if (path.empty()) return "";
  ASSIGN_OR_RETURN(std::string pem, ReadFile(option, path));
  // gRPC would take an empty file to mean the system's roots.
  if (!absl::StrContains(pem, "-----BEGIN ")) {
    return absl::InvalidArgumentError(absl::StrCat(option, ": ", path, " is not a PEM file"));
  }
  return pem;
}

// With any other key, gRPC 1.83 neither connects nor fails a call.
bool IsKeyOf(const std::string& key_pem, const std::string& cert_pem) {
  const auto read = [](const std::string& pem, auto parse, auto release) {
    const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new_mem_buf(pem.c_str(), -1),
                                                         BIO_free);
    // Without a password, OpenSSL would ask for one on the terminal.
    char password[] = "";
    auto* parsed = parse(text.get(), nullptr, nullptr, password);
    return std::unique_ptr<std::remove_pointer_t<decltype(parsed)>, decltype(release)>(parsed,
                                                                                       release);
  };
  const auto key = read(key_pem, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  const auto cert = read(cert_pem, PEM_read_bio_X509, X509_free);
  const bool matches = key && cert && X509_check_private_key(cert.get(), key.get()) == 1;
  ERR_clear_error();
  return matches;
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(const ClientOptions& o) {
  if (o.tls_cert.empty() != o.tls_key.empty()) {
    return absl::InvalidArgumentError("tls_cert and tls_key must be given together");
  }
  if (!o.tls && o.tls_ca.empty() && o.tls_cert.empty() && o.tls_server_name.empty()) {
    return grpc::InsecureChannelCredentials();
  }
  grpc::SslCredentialsOptions tls;
  ASSIGN_OR_RETURN(tls.pem_root_certs, ReadPem("tls_ca", o.tls_ca));
  ASSIGN_OR_RETURN(tls.pem_cert_chain, ReadPem("tls_cert", o.tls_cert));
  ASSIGN_OR_RETURN(tls.pem_private_key, ReadPem("tls_key", o.tls_key));
  if (!o.tls_key.empty() && !IsKeyOf(tls.pem_private_key, tls.pem_cert_chain)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "tls_key: ", o.tls_key, " is not the unencrypted key of the certificate ", o.tls_cert));
  }
  return grpc::SslCredentials(tls);
}

grpc::ChannelArguments Arguments(const ClientOptions& options, bool on_unix_socket) {
  const auto milliseconds = [](absl::Duration time) {
    return static_cast<int>(absl::ToInt64Milliseconds(time));
  };
  grpc::ChannelArguments arguments;
  arguments.SetLoadBalancingPolicyName("round_robin");
  // gRPC's own retries would keep a copy of what was sent.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A server that is back must be found before our retries run out.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 500);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, this is how long a server has to answer a new connection.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, milliseconds(kAnswerTimeout));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, milliseconds(kPingInterval));
  // Later versions of gRPC read the second in place of the first.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, milliseconds(kAnswerTimeout));
  arguments.SetInt("grpc.http2.ping_timeout_ms", milliseconds(kAnswerTimeout));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // gRPC would send even a call to loopback through $http_proxy.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!options.tls_server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls_server_name);
  } else if (on_unix_socket) {
    arguments.SetSslTargetNameOverride("localhost");
  }
  return arguments;
}

bool Busy(const absl::Status& status) {
  return RefusedBy(status, "max_streams") || RefusedBy(status, "max_memory");
}

// NOT_FOUND is a token that another thread's failed call has just had retired, and CANCELLED is
// what gRPC answers to a call that races with the server's shutdown.
bool Transient(const absl::Status& status) {
  if (!status.GetPayload(kBackendPayload)) return false;
  return absl::IsUnavailable(status) || absl::IsNotFound(status) || absl::IsCancelled(status) ||
         Busy(status);
}

// The field or the type that an older server has refused a sound request for, or "".
std::string Lacked(const absl::Status& status) {
  if (!absl::IsInvalidArgument(status) || !status.GetPayload(kBackendPayload)) return "";
  if (absl::string_view rest = status.message(); absl::ConsumePrefix(&rest, "streamed has \"")) {
    return std::string(rest.substr(0, rest.find('"')));
  }
  for (const kernels::TypeInfo& type : kernels::ListTypes()) {
    const std::string refusal = absl::StrCat("dtype is \"", type.name, "\", but must be one of");
    if (absl::StrContains(status.message(), refusal)) return "the type " + type.name;
  }
  return "";
}

// Waits on the channel where it is down, since gRPC reconnects only while somebody does.
absl::Status Pause(grpc::Channel& channel, absl::Duration backoff, const Call& call) {
  thread_local std::minstd_rand random(std::random_device{}());
  const absl::Time end = absl::Now() + backoff * std::uniform_real_distribution(0.8, 1.2)(random);
  while (absl::Now() < end) {
    RETURN_IF_ERROR(call.Check());
    const absl::Time until = std::min({end, call.deadline, absl::Now() + kCheckInterval});
    channel.WaitForStateChange(channel.GetState(true), absl::ToChronoTime(until));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::Create(const std::string& addresses,
                                                               const ClientOptions& options) {
  if (options.retries < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("retries is ", options.retries, ", but must be 0 or more"));
  }
  if (options.lane == Lane::kEmbedded) {
    return absl::InvalidArgumentError("lane is kEmbedded, but that needs Client::Embedded");
  }
  KeepGrpcInitialized();
  ASSIGN_OR_RETURN(const auto credentials, Credentials(options));
  auto connection = std::make_unique<Connection>(options);
  Call probe(CallOptions{});
  RETURN_IF_ERROR(connection->Authorize(probe));
  for (const absl::string_view part : absl::StrSplit(addresses, ',')) {
    const std::string address(absl::StripAsciiWhitespace(part));
    if (address.empty() || address == "unix:" || absl::StartsWith(address, "/") ||
        absl::StartsWith(address, "http://") || absl::StartsWith(address, "https://")) {
      return absl::InvalidArgumentError(absl::StrCat(
          "address is \"", addresses, "\", but must be HOST:PORT or unix:PATH, or a list of them"));
    }
    const grpc::ChannelArguments arguments = Arguments(options, address.starts_with("unix"));
    connection->replicas_.emplace_back(
        address, [=] { return grpc::CreateCustomChannel(address, credentials, arguments); });
  }
  // Clients that start together then do not all begin with the same replica.
  connection->turn_ = std::random_device{}();
  return connection;
}

absl::Status Connection::Authorize(Call& call) const {
  if (options_.token_file.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::string token, ReadFile("token_file", options_.token_file));
  absl::StripAsciiWhitespace(&token);
  if (token.empty() || !std::all_of(token.begin(), token.end(), absl::ascii_isprint)) {
    return absl::InvalidArgumentError(absl::StrCat("token_file: ", options_.token_file,
                                                   " must hold one line of printable ASCII"));
  }
  call.authorization = "Bearer " + token;
  return absl::OkStatus();
}

int Connection::ServerCount() {
  int count = 0;
  for (Replica& replica : replicas_) count += replica.ServerCount();
  return count;
}

absl::StatusOr<Replica*> Connection::Pick(const Round& round, const Call& call) {
  const size_t count = replicas_.size();
  if (count == 1) return round.tried.empty() ? &replicas_.front() : nullptr;
  for (;;) {
    // A frozen server's system still accepts connections, which then never become ready.
    Replica* connecting = nullptr;
    Replica* best = nullptr;
    const auto rank = [&](Replica& replica) {
      return std::pair(call.may_be_too_new && replica.old(), replica.Load());
    };
    const size_t first = turn_++;
    for (size_t i = 0; i < count; ++i) {
      Replica& replica = replicas_[(first + i) % count];
      if (std::ranges::count(round.tried, &replica) != 0) continue;
      const grpc_connectivity_state state = replica.State();
      if (IsConnecting(state)) connecting = &replica;
      if (state != GRPC_CHANNEL_READY) continue;
      if (best == nullptr || rank(replica) < rank(*best)) best = &replica;
    }
    if (best != nullptr) return best;
    // One that is down says why. One that is busy is a better bet than one that does not answer.
    if (connecting == nullptr) return round.tried.empty() ? &replicas_[first % count] : nullptr;
    if (round.busy) return nullptr;
    RETURN_IF_ERROR(call.Check());
    connecting->channel()->WaitForStateChange(GRPC_CHANNEL_CONNECTING,
                                              absl::ToChronoTime(absl::Now() + kCheckInterval));
  }
}

absl::Status Connection::Try(Replica& replica, const Attempt& attempt, Call& call) {
  RETURN_IF_ERROR(Authorize(call));
  ++replica.calls;
  const absl::Cleanup leave = [&] { --replica.calls; };
  absl::Status status = attempt(replica);
  // The addresses of a host name take turns, among the calls of all threads.
  for (int tries = 1; tries < 4 * replica.ServerCount() - 2; ++tries) {
    if (call.spent || Lacked(status).empty()) break;
    status = attempt(replica);
  }
  if (absl::IsDeadlineExceeded(status)) replica.Suspect();
  // The server may be a new one with other limits.
  if (absl::IsUnavailable(status) || absl::IsResourceExhausted(status)) {
    replica.ForgetCapabilities();
  }
  return status;
}

absl::Status Connection::Retry(Call& call, const Attempt& attempt) {
  absl::Duration backoff = kFirstBackoff;
  Round round;
  const auto interrupted = [&](const absl::Status& end) {
    if (round.failure.ok()) return end;
    return absl::Status(
        end.code(), absl::StrCat(end.message(), "; the last try gave: ", round.failure.message()));
  };
  for (int retries = options_.retries;;) {
    const absl::StatusOr<Replica*> picked = Pick(round, call);
    if (!picked.ok()) return interrupted(picked.status());
    if (Replica* replica = *picked) {
      absl::Status status = Try(*replica, attempt, call);
      const std::string lacked = Lacked(status);
      if (lacked.empty() && !Transient(status)) {
        if (RefusedBy(status, "")) status.ErasePayload(kBackendPayload);
        return status;
      }
      std::string where = replica->address();
      if (!lacked.empty()) {
        replica->MarkOld();
        absl::StrAppend(&where, " is too old to take ", lacked);
        // A name may stand for later servers too.
        if (!replica->has_name()) ++round.hopeless;
      }
      // A replica that answered has more to say than one that is away.
      if (round.tried.empty() || !absl::IsUnavailable(status) || call.spent) {
        round.failure = {status.code(), absl::StrCat(where, ": ", status.message())};
      }
      round.tried.push_back(replica);
      round.busy = Busy(status);
      if (call.spent) return round.failure;
      continue;
    }
    if (retries-- == 0 || round.hopeless == replicas_.size()) return round.failure;
    Replica& last = *round.tried.back();
    // Behind a balancer of connections, another one may reach a later server.
    if (last.has_name() && last.old() && last.ServerCount() == 1) last.Redial();
    if (const absl::Status end = Pause(*last.channel(), backoff, call); !end.ok()) {
      return interrupted(end);
    }
    backoff = std::min(2 * backoff, kMaxBackoff);
    round = {.failure = round.failure};
  }
}

}  // namespace quantwire::internal
