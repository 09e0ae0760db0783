// Checked copies of the TLS files, for gRPC to watch in place of the originals. It would abort on
// an empty file, and fail every handshake on a key that is not the certificate's; a renewal passes
// through both.

#pragma once

#include <array>
#include <string>

#include "absl/status/status.h"
#include "server/config.h"
#include "server/core/owned.h"

namespace quantwire::server {

class TlsFiles {
 public:
  // `config` must outlive this.
  explicit TlsFiles(const Config& config) : config_(config) {}

  // Copies the files if they have changed. Unless they are usable together, the old copies stay.
  absl::Status Load();

  // Paths that stay the same from the first Load on. The last is empty without --tls-client-ca.
  std::string cert() const { return PathOf(copies_[kCert]); }
  std::string key() const { return PathOf(copies_[kKey]); }
  std::string client_ca() const { return PathOf(copies_[kClientCa]); }

 private:
  enum : uint8_t { kCert, kKey, kClientCa, kCount };
  using Copies = std::array<OwnedFd, kCount>;

  static std::string PathOf(const OwnedFd& copy);
  absl::Status Check(const Copies& copies) const;

  const Config& config_;
  std::array<std::string, kCount> texts_;
  Copies copies_;
};

}  // namespace quantwire::server
