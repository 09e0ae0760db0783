// Everything that can be set about a server, with its defaults. docs/operations.md describes each.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "quantwire/kernels/engine.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::server {

inline constexpr int64_t kKiB = int64_t{1} << 10;
inline constexpr int64_t kMiB = int64_t{1} << 20;
inline constexpr int64_t kGiB = int64_t{1} << 30;

struct Config {
  std::vector<std::string> listen = {"127.0.0.1:50051"};
  std::string http_listen = "127.0.0.1:50052";
  unsigned socket_mode = 0660;
  kernels::Engine::Options engine{};

  kernels::Limits tensor_limits{};
  int64_t max_message_size = 64 * kMiB;
  int64_t max_streams = 256;
  int64_t max_memory = kGiB;
  int64_t max_region_size = 4 * kGiB;
  int64_t max_shared_memory = 8 * kGiB;
  int64_t max_regions = 1024;

  // In seconds. For the first two, 0 means never.
  double idle_timeout = 60;
  double max_connection_age = 0;
  double shutdown_delay = 0;
  double shutdown_grace = 25;

  std::string tls_cert{};
  std::string tls_key{};
  std::string tls_client_ca{};
  std::string token_file{};
};

}  // namespace quantwire::server
