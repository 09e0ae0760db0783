// Gives each input to the command's file readers, as every kind of file that they read but GGUF.
// Whatever they accept must be readable to its end, and must come back the same when written again.

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "client/files/gguf.h"
#include "client/files/json_forms.h"
#include "client/files/model_folder.h"
#include "client/files/npy_header.h"
#include "client/files/runner.h"
#include "quantwire/statistics.h"
#include "tests/fuzz/folder.h"

namespace quantwire::files {
namespace {

namespace fs = std::filesystem;

std::string Framed(const std::string& header, size_t length_size) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), length_size) + header;
}

// All that a command would take from the file, by the tensors' names.
std::map<std::string, std::string> Contents(const TensorFile& file) {
  std::map<std::string, std::string> contents;
  for (const StoredTensor& tensor : file.tensors) {
    std::string& text = contents[tensor.array.name] = ReadAll(tensor.array.data);
    const absl::StatusOr<TensorSource> source = Interpret(tensor);
    if (!source.ok()) continue;
    text += EncodingFile{source->encoding, source->shape}.ToJson();
    ForEachParameter([&](const char*, const Source& values) { text += ReadAll(values); },
                     source->parameters);
  }
  return contents;
}

void TryTensors(const fs::path& path) {
  const absl::StatusOr<TensorFile> file = OpenTensorFile(path, {path});
  if (!file.ok()) return Require(absl::IsInvalidArgument(file.status()), "a refusal is of input");
  const auto contents = Contents(*file);
  if (file->container->one_tensor) return;

  Outputs outputs({}, /*force=*/false);
  const fs::path copy = path.parent_path() / "copy";
  Plan plan;
  for (const StoredTensor& tensor : file->tensors) plan.push_back({tensor});
  std::vector<std::string> warnings;
  const auto writer =
      file->container->write({*file, plan, *outputs.Add(copy).value(), outputs, warnings});
  static const Client client = Client::Embedded({.threads = 1}).value();
  Require(writer.ok() && Runner(client, {}).Run(plan, **writer).ok() && outputs.Commit().ok(),
          "an accepted file can be written");
  const absl::StatusOr<TensorFile> again = OpenTensorFile(copy, {});
  Require(again.ok() && again->metadata == file->metadata && Contents(*again) == contents,
          "a written file reads back the same");
  fs::remove(copy);
}

void TryAll(const std::string& input) {
  static const Folder folder;
  [[maybe_unused]] static const fs::path companions[] = {
      folder.Write("a.safetensors",
                   Framed(R"({"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})", 8) + "1"),
      folder.Write("codes.npy", FormatNpyHeader("uint8", {4}) + "1234")};
  if (StartsLikeGguf(input)) return;
  // A header and data with a NUL between, so that a change to the header keeps its length right.
  const std::string header = input.substr(0, input.find('\0'));
  const std::string data = input.substr(std::min(input.size(), header.size() + 1));
  if (!input.starts_with('{')) return TryTensors(folder.Write("whole", input));
  TryTensors(folder.Write("framed", Framed(header, 8) + data));
  TryTensors(folder.Write("framed", std::string("\x93NUMPY\x02\0", 8) + Framed(header, 4) + data));
  if (!data.empty()) return;

  const fs::path json = folder.Write("codes.npy.json", header);
  TryTensors(folder.path() / "codes.npy");
  LoadForm<Statistics>(json).IgnoreError();
  folder.Write(kIndexName, header);
  if (const auto shards = OpenShards(folder.path()); shards.ok()) {
    Require(shards->size() == 1 && shards->front().name == "a.safetensors",
            "only real shards open");
  }
}

}  // namespace
}  // namespace quantwire::files

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  quantwire::files::TryAll(std::string(data, data + size));
  return 0;
}
