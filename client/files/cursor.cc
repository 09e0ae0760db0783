#include "client/files/cursor.h"

#include <algorithm>

namespace quantwire::files {

absl::Status Cursor::Skip(uint64_t size) {
  RETURN_IF_ERROR(Expect(size));
  position_ += static_cast<int64_t>(size);
  return absl::OkStatus();
}

absl::Status Cursor::Pour(uint64_t size, const Sink& sink) {
  constexpr int64_t kBufferSize = 1 << 16;
  RETURN_IF_ERROR(Expect(size));
  while (size > 0) {
    if (position_ >= buffer_start_ + std::ssize(buffer_)) {
      buffer_start_ = position_;
      buffer_.resize(std::min(kBufferSize, left()));
      RETURN_IF_ERROR(source_.read(position_, buffer_));
    }
    Bytes bytes = Bytes(buffer_).subspan(position_ - buffer_start_);
    bytes = bytes.first(std::min<uint64_t>(size, bytes.size()));
    RETURN_IF_ERROR(sink(bytes));
    position_ += std::ssize(bytes);
    size -= bytes.size();
  }
  return absl::OkStatus();
}

absl::Status Cursor::Read(MutableBytes into) {
  return Pour(into.size(), [&into](Bytes bytes) {
    std::ranges::copy(bytes, into.begin());
    into = into.subspan(bytes.size());
    return absl::OkStatus();
  });
}

absl::StatusOr<std::string> Cursor::Text(uint64_t size) {
  RETURN_IF_ERROR(Expect(size));
  std::string text(size, '\0');
  RETURN_IF_ERROR(Read(std::as_writable_bytes(std::span(text))));
  return text;
}

}  // namespace quantwire::files
