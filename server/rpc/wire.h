// Reads and writes Protobuf messages without copying their tensor bytes.
//
// Protobuf copies a `bytes` field into a string, which costs more than converting it. So a
// request's `data` is cut out before parsing and used where the network left it, and a reply's
// `data` is a buffer that the kernels write into. The wire format is unchanged.

#pragma once

#include <google/protobuf/message.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quantwire/kernels/encoding.h"
#include "server/config.h"

namespace quantwire::server {

// What a gRPC client accepts by default, less a margin.
inline constexpr int64_t kMaxReplySize = 4 * kMiB - 16;

// Bytes that lie in several buffers, none of them empty.
using Pieces = std::vector<kernels::Bytes>;

int64_t SizeOf(const Pieces& pieces);

// A serialized reply: `head`, then `data`.
struct Reply {
  std::string head{};
  std::unique_ptr<std::byte[]> data{};
  size_t data_size = 0;
};

struct SplitMessage {
  Pieces data;
  Pieces rest;
};

// Separates the value of the `bytes` field with this number from the other fields.
absl::StatusOr<SplitMessage> Split(const Pieces& message, const google::protobuf::Descriptor& type,
                                   int data_field);

// About the most memory that the message takes once it is parsed and handed to the kernels.
int64_t ParsedSize(const Pieces& message, const google::protobuf::Descriptor& type);

absl::Status Parse(const Pieces& message, google::protobuf::Message& result);

Reply Serialize(const google::protobuf::Message& message);

// As if `data` were the value of the message's `bytes` field with this number.
Reply Serialize(const google::protobuf::Message& message, int data_field,
                std::unique_ptr<std::byte[]> data, size_t data_size);

}  // namespace quantwire::server
