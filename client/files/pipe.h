// Input that can be read only once and in order: standard input, or a named pipe.

#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>

#include "client/files/file.h"
#include "quantwire/stream.h"

namespace quantwire::files {

// The path of standard input or output.
inline constexpr char kStandardStream[] = "-";

bool IsPipe(const std::filesystem::path& path);

class Pipe {
 public:
  // `stop` ends a wait for the writer.
  static absl::StatusOr<std::shared_ptr<Pipe>> Open(const std::filesystem::path& path,
                                                    const std::stop_token& stop);

  Pipe(int descriptor, const std::string& name, std::stop_token stop)
      : owner_(descriptor, name), descriptor_(descriptor), stop_(std::move(stop)) {}

  const std::string& name() const { return owner_.name(); }

  // Returns how many bytes it got, which is fewer than asked for only at the end.
  absl::StatusOr<int64_t> Read(MutableBytes into);
  // Passes on the rest, or at least `most` bytes of it, and returns how many.
  absl::StatusOr<int64_t> Drain(const Sink& sink, int64_t most = INT64_MAX);

 private:
  File owner_;
  int descriptor_;
  std::stop_token stop_;
};

// The pipe as a source that is read once. The read that finds it shorter or longer than `size`
// fails with "it has N bytes, but " and `expected`.
Source PipeSource(std::shared_ptr<Pipe> pipe, int64_t size, std::string expected);

// `source`, made readable again by a copy in a temporary file beside `scratch`.
absl::StatusOr<Source> Spooled(Source source, const std::filesystem::path& scratch);

}  // namespace quantwire::files
