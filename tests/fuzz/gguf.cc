// Gives each input to the readers of GGUF files, split models and importance matrices. Whatever
// they accept must be readable to its end, and a model must come back the same when written again.

#include "client/files/gguf.h"

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "client/files/imatrix.h"
#include "tests/fuzz/folder.h"

namespace quantwire::files {
namespace {

namespace fs = std::filesystem;

// A later part of a split model may be missing.
void RequireRefusal(const absl::Status& status) {
  Require(absl::IsInvalidArgument(status) || absl::IsNotFound(status), "a refusal is of input");
}

auto Contents(const Gguf& gguf) {
  std::string keys;
  const auto append = [&](Bytes bytes) {
    keys.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return absl::OkStatus();
  };
  Require(gguf.metadata.Write(append).ok(), "accepted keys are readable");
  std::map<std::string, std::tuple<uint32_t, Shape, std::string>> tensors;
  for (const GgufTensor& tensor : gguf.tensors) {
    tensors[tensor.name] = {tensor.type->number, tensor.Trimmed(), ReadAll(tensor.data)};
  }
  Require(tensors.size() == gguf.tensors.size(), "no name comes twice");
  return std::pair(keys, tensors);
}

void TryRewriting(const Gguf& gguf, const fs::path& beside) {
  const auto copy = File::Scratch(beside).value();
  const std::vector<int64_t> offsets = WriteGgufHeader(gguf, *copy).value();
  int64_t held = 0;
  for (size_t i = 0; i < offsets.size(); ++i) {
    const std::string data = ReadAll(gguf.tensors[i].data);
    Require(copy->Write(offsets[i], std::as_bytes(std::span(data))).ok(), "data can be written");
    held += std::ssize(data);
  }
  Require(held <= gguf.size, "no two tensors share their bytes");
  Require(copy->size() == GgufSize(gguf).value(), "the size is as foretold");
  const absl::StatusOr<Gguf> again = ReadGguf(copy);
  Require(again.ok() && Contents(*again) == Contents(gguf), "a written file reads back the same");
}

void TryMatrix(const fs::path& path) {
  const absl::StatusOr<Imatrix> matrix = OpenImatrix(path, {});
  if (!matrix.ok()) return RequireRefusal(matrix.status());
  for (const auto& [name, entry] : matrix->entries) {
    const int64_t first = entry.size() / 3;
    const std::vector<float> weights = entry.Read(first, entry.size() - first).value();
    for (const float weight : weights) Require(weight >= 0, "accepted weights are not negative");
  }
}

void TryAll(const std::string& input) {
  static const Folder folder;
  // What follows a second magic number is the second part.
  const size_t cut = std::min(input.find("GGUF", 1), input.size());
  const fs::path first = folder.Write("m-00001-of-00002.gguf", input.substr(0, cut));
  folder.Write("m-00002-of-00002.gguf", input.substr(cut));
  TryMatrix(first);
  const absl::StatusOr<std::vector<Gguf>> parts = ReadGgufParts(File::Open(first).value());
  if (!parts.ok()) return RequireRefusal(parts.status());
  for (const Gguf& part : *parts) TryRewriting(part, first);
}

}  // namespace
}  // namespace quantwire::files

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  quantwire::files::TryAll(std::string(data, data + size));
  return 0;
}
