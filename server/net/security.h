// TLS, and who may call.

#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/config.h"
#include "server/net/tls_files.h"

namespace quantwire::server {

class Security {
 public:
  // Checks the files that `config` names. `config` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Security>> Create(const Config& config);

  std::shared_ptr<grpc::ServerCredentials> MakeCredentials() const;

  absl::Status Authenticate(const grpc::ServerContext& context) const;

  // Reads the files again if a second has passed. One that has gone bad changes nothing.
  void Refresh();

 private:
  explicit Security(const Config& config) : config_(config) {}

  absl::Status LoadToken();

  const Config& config_;
  std::chrono::steady_clock::time_point next_refresh_;
  std::optional<TlsFiles> tls_;
  bool tls_failing_ = false;
  bool token_failing_ = false;
  mutable std::mutex mutex_;
  std::string token_;
};

}  // namespace quantwire::server
