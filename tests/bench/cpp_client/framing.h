// The least that makes bytes a Protobuf message, for the two ends of the service that does no work.

#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <string>

namespace quantwire::bench {

// A message whose only field, number `field`, is `size` bytes at `data`. They are not copied.
inline grpc::ByteBuffer Frame(int field, const void* data, size_t size) {
  std::string head;
  if (size > 0) head += static_cast<char>(field << 3 | 2);
  for (size_t rest = size; rest > 0; rest >>= 7) {
    head += static_cast<char>((rest & 0x7f) | (rest > 0x7f ? 0x80 : 0));
  }
  const grpc::Slice slices[] = {grpc::Slice(head), {data, size, grpc::Slice::STATIC_SLICE}};
  return {slices, 2};
}

}  // namespace quantwire::bench
