// Reads a binary header's little-endian fields in order, in fixed memory.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/status_macros.h"
#include "quantwire/stream.h"

namespace quantwire::files {

class Cursor {
 public:
  // `past_end` is the error for going past the end of `source`.
  Cursor(Source source, absl::Status past_end)
      : source_(std::move(source)), past_end_(std::move(past_end)) {}

  int64_t position() const { return position_; }
  int64_t left() const { return source_.size - position_; }

  // That `count` things of `size` bytes are left. Counts come from files, so they may be anything.
  absl::Status Expect(uint64_t count, uint64_t size = 1) const {
    return count > static_cast<uint64_t>(left()) / size ? past_end_ : absl::OkStatus();
  }

  absl::Status Skip(uint64_t size);
  absl::Status Pour(uint64_t size, const Sink& sink);
  absl::StatusOr<std::string> Text(uint64_t size);

  template <class T>
  absl::StatusOr<T> Number() {
    T number{};
    RETURN_IF_ERROR(Read(std::as_writable_bytes(std::span(&number, 1))));
    return number;
  }

 private:
  absl::Status Read(MutableBytes into);

  Source source_;
  absl::Status past_end_;
  int64_t position_ = 0;
  // The bytes of `source_` from `buffer_start_`.
  std::vector<std::byte> buffer_;
  int64_t buffer_start_ = 0;
};

}  // namespace quantwire::files
