#include "server/net/security.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_context.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/status_macros.h"
#include "server/core/log.h"
#include "server/net/secret_file.h"

namespace quantwire::server {
namespace {

constexpr std::chrono::seconds kRefreshPeriod{1};
constexpr size_t kMaxTokenSize = 4 * kKiB;

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  const std::string text = ReadStart(path, 2 * kMaxTokenSize);
  const absl::string_view token =
      absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (token.empty() || token.size() > kMaxTokenSize ||
      !std::all_of(token.begin(), token.end(), absl::ascii_isprint)) {
    return BadFile("--token-file", path,
                   absl::StrCat("must hold one line of 1 to ", kMaxTokenSize, " ASCII characters"));
  }
  return std::string(token);
}

// Logs the first failure of a series.
void NoteReload(const char* event, const absl::Status& status, bool& failing) {
  if (!std::exchange(failing, !status.ok()) && !status.ok()) {
    Log(Level::kError, event, {{"message", std::string(status.message())}});
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Security>> Security::Create(const Config& config) {
  std::unique_ptr<Security> security(new Security(config));
  if (!config.tls_cert.empty() || !config.tls_key.empty() || !config.tls_client_ca.empty()) {
    RETURN_IF_ERROR(security->tls_.emplace(config).Load());
  }
  if (!config.token_file.empty()) RETURN_IF_ERROR(security->LoadToken());
  return security;
}

// Current gRPC deprecates these calls, and gRPC 1.51 lacks the ones that replace them.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
std::shared_ptr<grpc::ServerCredentials> Security::MakeCredentials() const {
  if (!tls_) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          tls_->key(), tls_->cert(), tls_->client_ca(), kRefreshPeriod.count()));
  options.watch_identity_key_cert_pairs();
  if (!config_.tls_client_ca.empty()) {
    options.watch_root_certs();
    // A bad certificate fails the handshake. Having none is left to Authenticate, so that health
    // probes need none.
    options.set_cert_request_type(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}
#pragma GCC diagnostic pop

absl::Status Security::Authenticate(const grpc::ServerContext& context) const {
  if (!config_.tls_client_ca.empty() &&
      context.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty()) {
    return absl::UnauthenticatedError("this server needs a client certificate");
  }
  if (config_.token_file.empty()) return absl::OkStatus();

  constexpr absl::string_view kScheme = "Bearer ";
  const auto entry = context.client_metadata().find("authorization");
  absl::string_view given;
  if (entry != context.client_metadata().end())
    given = {entry->second.data(), entry->second.size()};
  if (!absl::StartsWithIgnoreCase(given, kScheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token, in the metadata \"authorization: Bearer TOKEN\"");
  }
  given.remove_prefix(kScheme.size());
  const std::lock_guard lock(mutex_);
  if (given.size() != token_.size() ||
      CRYPTO_memcmp(given.data(), token_.data(), token_.size()) != 0) {
    return absl::UnauthenticatedError("the bearer token is wrong");
  }
  return absl::OkStatus();
}

void Security::Refresh() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_refresh_) return;
  next_refresh_ = now + kRefreshPeriod;
  if (tls_) NoteReload("tls_not_reloaded", tls_->Load(), tls_failing_);
  if (!config_.token_file.empty()) NoteReload("token_not_reloaded", LoadToken(), token_failing_);
}

absl::Status Security::LoadToken() {
  ASSIGN_OR_RETURN(std::string token, ReadToken(config_.token_file));
  const std::lock_guard lock(mutex_);
  token_ = std::move(token);
  return absl::OkStatus();
}

}  // namespace quantwire::server
