// The bytes of requests and replies, and what they cost in memory.

#pragma once

#include <google/protobuf/message.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "common/wire.h"
#include "server/config.h"

namespace quantwire::server {

// What a gRPC client accepts by default, less a margin.
inline constexpr int64_t kMaxReplySize = 4 * kMiB - 16;

using wire::Pieces;
using wire::SizeOf;

// A serialized reply: `head`, then `data`.
struct Reply {
  std::string head{};
  std::unique_ptr<std::byte[]> data{};
  size_t data_size = 0;
};

// About the most memory that the message takes once it is parsed and handed to the kernels.
int64_t ParsedSize(const Pieces& message, const google::protobuf::Descriptor& type);

absl::Status Parse(const Pieces& message, google::protobuf::Message& result);
absl::Status ParseError(const Pieces& message, const google::protobuf::Descriptor& type);

inline Reply Serialize(const google::protobuf::Message& message) {
  return {.head = message.SerializeAsString()};
}

}  // namespace quantwire::server
