// Tensors in .npy files. A file holds plain floats, or codes, whose encoding is in
// a JSON file of the same name with ".json" appended.

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/file.h"
#include "client/cli/npy_header.h"
#include "quantwire/stream.h"

namespace quantwire::cli {

std::filesystem::path EncodingPath(const std::filesystem::path& npy);
absl::StatusOr<EncodingFile> LoadEncoding(const std::filesystem::path& path);

// Whether a .npy file of this type needs no encoding beside it.
bool IsPlainFloat(const std::string& dtype);

class NpyReader {
 public:
  static absl::StatusOr<NpyReader> Open(const std::filesystem::path& path);

  const NpyHeader& header() const { return header_; }

  // The tensor's shape and encoding where the file's bytes are read as `description` says, or as
  // the file itself does without one.
  absl::StatusOr<TensorSource> Describe(std::optional<EncodingFile> description) const;

  // The data, row-major and little-endian. A file in Fortran order is first copied to a temporary
  // one beside `scratch`.
  absl::StatusOr<Source> Data(const std::filesystem::path& scratch,
                              const std::stop_token& stop) const;

 private:
  std::shared_ptr<File> file_;
  NpyHeader header_;
};

class NpyWriter {
 public:
  // Adds the files for a tensor of `dtype` to `outputs`, which must outlive this.
  static absl::StatusOr<NpyWriter> Create(Outputs& outputs, const std::filesystem::path& path,
                                          const std::string& dtype);

  TensorSink sink() const;
  // Takes what the conversion returned.
  absl::Status Finish(const Tensor& result) const;

 private:
  File* codes_ = nullptr;
  File* encoding_ = nullptr;
};

}  // namespace quantwire::cli
