#include "client/cpp/src/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>
#include <system_error>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/grpc_lifetime.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

constexpr absl::Duration kFirstBackoff = absl::Milliseconds(100);
constexpr absl::Duration kMaxBackoff = absl::Seconds(2);

absl::StatusOr<std::string> ReadFile(const char* option, const std::string& path) {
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

grpc::ChannelArguments Arguments(const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  arguments.SetLoadBalancingPolicyName("round_robin");
  // gRPC's own retries would keep a copy of what was sent.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A server that is back must be found before our retries run out.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 500);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Finds a host that vanished, no more often than gRPC's servers allow by default.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 6 * 60 * 1000);
  // gRPC would send even a call to loopback through $http_proxy.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!options.tls_server_name.empty()) arguments.SetSslTargetNameOverride(options.tls_server_name);
  return arguments;
}

// NOT_FOUND is a token that another thread's failed call has just had retired, and CANCELLED is
// what gRPC answers to a call that races with the server's shutdown.
bool Transient(const absl::Status& status) {
  if (!status.GetPayload(kRemote)) return false;
  return absl::IsUnavailable(status) || absl::IsNotFound(status) || absl::IsCancelled(status) ||
         RefusedBy(status, "max_streams") || RefusedBy(status, "max_memory");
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

Connection::Connection(ClientOptions options) : options_(std::move(options)), process_(getpid()) {}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Create(const std::string& addresses,
                                                               const ClientOptions& options) {
  if (options.retries < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("retries is ", options.retries, ", but must be 0 or more"));
  }
  KeepGrpcInitialized();
  ASSIGN_OR_RETURN(const auto credentials, Credentials(options));
  auto connection = std::make_shared<Connection>(options);
  Call probe(CallOptions{});
  RETURN_IF_ERROR(connection->Authorize(probe));
  for (const absl::string_view part : absl::StrSplit(addresses, ',')) {
    const std::string address(absl::StripAsciiWhitespace(part));
    if (address.empty() || absl::StartsWith(address, "/") || absl::StartsWith(address, "http://") ||
        absl::StartsWith(address, "https://")) {
      return absl::InvalidArgumentError(absl::StrCat(
          "address is \"", addresses, "\", but must be HOST:PORT or unix:PATH, or a list of them"));
    }
    connection->replicas_.emplace_back(
        address, grpc::CreateCustomChannel(address, credentials, Arguments(options)));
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

Replica& Connection::Pick() {
  const size_t count = replicas_.size();
  if (count == 1) return replicas_.front();
  for (size_t tried = 0; tried < count; ++tried) {
    Replica& replica = replicas_[turn_++ % count];
    if (replica.channel()->GetState(true) != GRPC_CHANNEL_TRANSIENT_FAILURE) return replica;
  }
  return replicas_[turn_++ % count];
}

absl::Status Connection::Retry(Call& call, const std::function<absl::Status(Replica&)>& attempt) {
  if (getpid() != process_) {
    return absl::FailedPreconditionError("a forked child cannot use its parent's client");
  }
  absl::Duration backoff = kFirstBackoff;
  Replica* replica = &Pick();
  for (int retries = options_.retries;; --retries) {
    RETURN_IF_ERROR(Authorize(call));
    absl::Status status = attempt(*replica);
    // The server may be a new one with other limits.
    if (absl::IsUnavailable(status) || absl::IsResourceExhausted(status)) {
      replica->ForgetCapabilities();
    }
    if (!Transient(status)) {
      if (RefusedBy(status, "")) status.ErasePayload(kRemote);
      return status;
    }
    if (retries == 0 || call.spent) {
      return {status.code(), absl::StrCat(replica->address(), ": ", status.message())};
    }
    if (const absl::Status end = Pause(*replica->channel(), backoff, call); !end.ok()) {
      return {end.code(), absl::StrCat(end.message(), "; the last try gave: ", status.message())};
    }
    backoff = std::min(2 * backoff, kMaxBackoff);
    // Other threads take turns too, so the next may be the one that has just failed.
    Replica* failed = std::exchange(replica, &Pick());
    if (replica == failed) replica = &Pick();
  }
}

}  // namespace quantwire::internal
