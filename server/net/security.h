// TLS, and who may call.

#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/config.h"

namespace quantwire::server {

class Security {
 public:
  // Checks the files that `config` names. `config` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Security>> Create(const Config& config);

  // These read the certificate files again every second.
  std::shared_ptr<grpc::ServerCredentials> MakeCredentials() const;

  absl::Status Authenticate(const grpc::ServerContext& context) const;

  // Reads the token file again if a second has passed. A file that has gone bad changes nothing.
  void RefreshToken();

 private:
  explicit Security(const Config& config) : config_(config) {}

  const Config& config_;
  std::chrono::steady_clock::time_point next_refresh_;
  bool token_file_bad_ = false;
  mutable std::mutex mutex_;
  std::string token_;
};

}  // namespace quantwire::server
