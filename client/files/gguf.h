// GGUF, llama.cpp's container: keys and values, a list of tensors, and then their data.
//
//   ASSIGN_OR_RETURN(const std::vector<Gguf> parts, ReadGgufParts(input));
//   ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, WriteGgufHeader(parts[0], output));
//   // Each tensor's data now goes to its offset, in any order.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/file.h"
#include "client/files/ggml_types.h"
#include "client/files/gguf_metadata.h"

namespace quantwire::files {

inline constexpr char kFileTypeKey[] = "general.file_type";
inline constexpr char kQuantizationVersionKey[] = "general.quantization_version";
inline constexpr uint32_t kQuantizationVersion = 2;
// The keys by which the parts of a split model are known.
inline constexpr char kSplitNumberKey[] = "split.no";
inline constexpr char kSplitCountKey[] = "split.count";
inline constexpr char kSplitTensorsKey[] = "split.tensors.count";

struct GgufTensor {
  std::string name{};
  const GgmlType* type = nullptr;
  // Row-major, which is the reverse of the file's order.
  Shape shape{};
  Source data{};
  // What to call it in a message.
  std::string label{};

  int64_t row_length() const { return shape.empty() ? 1 : shape.back(); }
  // The shape without leading axes of one, which ggml cannot tell from none.
  Shape Trimmed() const;
};

struct Gguf {
  // These two are of a file that was read.
  std::string path{};
  int64_t size = 0;
  GgufMetadata metadata{};
  // In the order of their data.
  std::vector<GgufTensor> tensors{};
};

bool StartsLikeGguf(const std::string& start);

// One file, whether or not it is part of a split model.
absl::StatusOr<Gguf> ReadGguf(const std::shared_ptr<File>& file);

// The file, and if it is the first of a split model, the others beside it.
absl::StatusOr<std::vector<Gguf>> ReadGgufParts(const std::shared_ptr<File>& file);

// "PREFIX-00001-of-00003.gguf" for the `index` 0.
std::string GgufPartPath(const std::string& prefix, int64_t index, int64_t count);

GgufMetadata WithoutSplitKeys(GgufMetadata metadata);

// The bytes that the whole file will have.
absl::StatusOr<int64_t> GgufSize(const Gguf& gguf);

// Writes all but the tensors' data to an empty file, and returns where each tensor's belongs.
absl::StatusOr<std::vector<int64_t>> WriteGgufHeader(const Gguf& gguf, File& output);

}  // namespace quantwire::files
