#include "server/net/security.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_context.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/crypto.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/status_macros.h"
#include "server/core/log.h"
#include "server/core/owned.h"

namespace quantwire::server {
namespace {

constexpr std::chrono::seconds kRefreshPeriod{1};
constexpr size_t kMaxTokenSize = 4 * kKiB;

absl::Status BadFile(const char* flag, const std::string& path, const std::string& problem) {
  const std::string cause =
      std::ifstream(path) ? problem : "cannot be read: " + std::generic_category().message(errno);
  return absl::InvalidArgumentError(absl::StrCat(flag, " ", path, " ", cause));
}

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  std::string text(2 * kMaxTokenSize, '\0');
  text.resize(std::ifstream(path).read(text.data(), std::ssize(text)).gcount());
  const absl::string_view token =
      absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (token.empty() || token.size() > kMaxTokenSize ||
      !std::all_of(token.begin(), token.end(), absl::ascii_isprint)) {
    return BadFile("--token-file", path,
                   absl::StrCat("must hold one line of 1 to ", kMaxTokenSize, " ASCII characters"));
  }
  return std::string(token);
}

// gRPC would start with unusable files, and then fail every handshake.
absl::Status CheckTlsFiles(const Config& config) {
  if (config.tls_cert.empty() && config.tls_key.empty() && config.tls_client_ca.empty()) {
    return absl::OkStatus();
  }
  if (config.tls_cert.empty() || config.tls_key.empty()) {
    return absl::InvalidArgumentError("TLS needs both --tls-cert and --tls-key");
  }
  const Owned<SSL_CTX, SSL_CTX_free> tls(SSL_CTX_new(TLS_server_method()));
  SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(tls.get(), config.tls_cert.c_str()) != 1) {
    return BadFile("--tls-cert", config.tls_cert, "holds no usable PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(tls.get(), config.tls_key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.get()) != 1) {
    return BadFile("--tls-key", config.tls_key, "is not the unencrypted PEM key of --tls-cert");
  }
  if (!config.tls_client_ca.empty() &&
      SSL_CTX_load_verify_locations(tls.get(), config.tls_client_ca.c_str(), nullptr) != 1) {
    return BadFile("--tls-client-ca", config.tls_client_ca, "holds no usable PEM certificate");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Security>> Security::Create(const Config& config) {
  RETURN_IF_ERROR(CheckTlsFiles(config));
  std::unique_ptr<Security> security(new Security(config));
  if (!config.token_file.empty()) {
    ASSIGN_OR_RETURN(security->token_, ReadToken(config.token_file));
  }
  return security;
}

// Current gRPC deprecates these calls, and gRPC 1.51 lacks the ones that replace them.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
std::shared_ptr<grpc::ServerCredentials> Security::MakeCredentials() const {
  if (config_.tls_cert.empty()) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          config_.tls_key, config_.tls_cert, config_.tls_client_ca, kRefreshPeriod.count()));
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

void Security::RefreshToken() {
  const auto now = std::chrono::steady_clock::now();
  if (config_.token_file.empty() || now < next_refresh_) return;
  next_refresh_ = now + kRefreshPeriod;
  absl::StatusOr<std::string> token = ReadToken(config_.token_file);
  const bool was_bad = std::exchange(token_file_bad_, !token.ok());
  if (token.ok()) {
    const std::lock_guard lock(mutex_);
    token_ = *std::move(token);
  } else if (!was_bad) {
    Log(Level::kError, "token_not_reloaded", {{"message", std::string(token.status().message())}});
  }
}

}  // namespace quantwire::server
