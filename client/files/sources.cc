#include "client/files/sources.h"

namespace quantwire::files {

Source FileSource(std::shared_ptr<File> file, int64_t offset, int64_t size) {
  return {.size = size, .read = [file = std::move(file), offset](int64_t at, MutableBytes into) {
            return file->Read(offset + at, into);
          }};
}

Source PartOf(Source source, int64_t offset, int64_t size) {
  return {.size = size,
          .read = [read = std::move(source.read), offset](int64_t at, MutableBytes into) {
            return read(offset + at, into);
          }};
}

Source ConstantSource(Bytes bytes) {
  const auto read = [copy = std::vector(bytes.begin(), bytes.end())](int64_t at,
                                                                     MutableBytes into) {
    std::copy_n(copy.begin() + at, into.size(), into.begin());
    return absl::OkStatus();
  };
  return {.size = std::ssize(bytes), .read = read};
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

}  // namespace quantwire::files
