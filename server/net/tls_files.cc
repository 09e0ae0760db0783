#include "server/net/tls_files.h"

#include <fcntl.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "server/net/secret_file.h"

namespace quantwire::server {
namespace {

constexpr size_t kMaxPemSize = 4 * kMiB;

absl::Status CannotCopy() { return absl::ErrnoToStatus(errno, "cannot copy the TLS files"); }

}  // namespace

std::string TlsFiles::PathOf(const OwnedFd& copy) {
  return copy.valid() ? absl::StrCat("/proc/self/fd/", copy.get()) : "";
}

absl::Status TlsFiles::Load() {
  if (config_.tls_cert.empty() || config_.tls_key.empty()) {
    return absl::InvalidArgumentError("TLS needs both --tls-cert and --tls-key");
  }
  const std::array paths = {config_.tls_cert, config_.tls_key, config_.tls_client_ca};
  std::array<std::string, kCount> texts;
  for (int i = 0; i < kCount; ++i) {
    if (!paths[i].empty()) texts[i] = ReadStart(paths[i], kMaxPemSize + 1);
    if (texts[i].size() > kMaxPemSize) {
      return absl::InvalidArgumentError(
          absl::StrCat(paths[i], " has more than ", kMaxPemSize, " bytes"));
    }
  }
  const bool first = cert().empty();
  if (!first && texts == texts_) return absl::OkStatus();

  Copies copies;
  for (int i = 0; i < kCount; ++i) {
    if (paths[i].empty()) continue;
    copies[i] = OwnedFd(memfd_create("quantwire-tls", MFD_CLOEXEC));
    if (!copies[i].valid() ||
        write(copies[i].get(), texts[i].data(), texts[i].size()) != std::ssize(texts[i])) {
      return CannotCopy();
    }
  }
  RETURN_IF_ERROR(Check(copies));
  for (int i = 0; i < kCount; ++i) {
    if (first) {
      copies_[i] = std::move(copies[i]);
    } else if (!paths[i].empty() && dup3(copies[i].get(), copies_[i].get(), O_CLOEXEC) < 0) {
      return CannotCopy();
    }
  }
  texts_ = std::move(texts);
  return absl::OkStatus();
}

absl::Status TlsFiles::Check(const Copies& copies) const {
  const Owned<SSL_CTX, SSL_CTX_free> tls(SSL_CTX_new(TLS_server_method()));
  SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(tls.get(), PathOf(copies[kCert]).c_str()) != 1) {
    return BadFile("--tls-cert", config_.tls_cert, "holds no usable PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(tls.get(), PathOf(copies[kKey]).c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.get()) != 1) {
    return BadFile("--tls-key", config_.tls_key, "is not the unencrypted PEM key of --tls-cert");
  }
  if (!config_.tls_client_ca.empty() &&
      SSL_CTX_load_verify_locations(tls.get(), PathOf(copies[kClientCa]).c_str(), nullptr) != 1) {
    return BadFile("--tls-client-ca", config_.tls_client_ca, "holds no usable PEM certificate");
  }
  return absl::OkStatus();
}

}  // namespace quantwire::server
