#include "client/cli/files/sources.h"

namespace quantwire::cli {

Source FileSource(std::shared_ptr<File> file, int64_t offset, int64_t size) {
  return {.size = size, .read = [file = std::move(file), offset](int64_t at, MutableBytes into) {
            return file->Read(offset + at, into);
          }};
}

absl::Status Pour(const Source& source, const Sink& sink, const std::stop_token& stop) {
  // Small enough to stay in the cache between the read and the write.
  constexpr int64_t kPiece = 256 << 10;
  std::vector<std::byte> buffer(std::min(source.size, kPiece));
  for (int64_t offset = 0; offset < source.size; offset += kPiece) {
    RETURN_IF_ERROR(CheckRunning(stop));
    const MutableBytes piece = std::span(buffer).first(std::min(source.size - offset, kPiece));
    RETURN_IF_ERROR(source.read(offset, piece));
    RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

absl::Status CheckRunning(const std::stop_token& stop) {
  return stop.stop_requested() ? absl::CancelledError("interrupted") : absl::OkStatus();
}

}  // namespace quantwire::cli
