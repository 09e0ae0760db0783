#include "client/files/model_writer.h"

#include <system_error>

#include "absl/strings/match.h"
#include "client/files/safetensors.h"
#include "client/files/sources.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

namespace fs = std::filesystem;

std::vector<StoredArray> ArraysOf(const Step& step) {
  const StoredArray& array = step.tensor.array;
  if (step.target == nullptr) return {{array.name, array.dtype, array.shape}};
  if (step.arrays.empty()) return {{array.name, step.target->encoding.dtype, array.shape}};
  return step.arrays;
}

absl::Status CopyCompanions(const Model& model, const fs::path& folder, Outputs& outputs,
                            const std::stop_token& stop) {
  for (const fs::path& name : model.others.companions) {
    const fs::path path = folder / name;
    RETURN_IF_ERROR(outputs.AddFolder(path.parent_path()));
    ASSIGN_OR_RETURN(const auto from, File::Open(model.folder / name));
    ASSIGN_OR_RETURN(File* const to, outputs.Add(path));
    const auto append = [&](Bytes bytes) { return to->Append(bytes); };
    RETURN_IF_ERROR(Pour(FileSource(from, 0, from->size()), append, stop));
    RETURN_IF_ERROR(to->Close());
  }
  return absl::OkStatus();
}

// The plan names every array, so each has its place from the moment that it is opened.
class ShardWriter final : public Writer {
 public:
  ShardWriter(File& file, const Plan& plan, Metadata metadata, const std::stop_token& stop)
      : writer_(file, stop), metadata_(std::move(metadata)) {
    // Older releases of transformers refuse a file without it.
    metadata_.emplace("format", "pt");
    for (const auto& [key, value] : metadata_) writer_.ExpectMetadata(key, value);
    for (const Step& step : plan) {
      for (const StoredArray& array : ArraysOf(step)) writer_.Expect(array.name, array.shape);
    }
  }

  absl::StatusOr<Slot> Open(const Step& step) override {
    std::vector<Sink> sinks;
    for (const StoredArray& array : ArraysOf(step)) {
      if (array.data.read) {
        RETURN_IF_ERROR(writer_.Copy(array));
      } else {
        ASSIGN_OR_RETURN(sinks.emplace_back(), writer_.Add(array.name, array.dtype, array.shape));
      }
    }
    return Slot{step.connect ? step.connect(sinks) : TensorSink{.data = sinks[0]}};
  }

  bool concurrent() const override { return true; }
  absl::Status Finish() override { return writer_.Finish(metadata_); }

  const SafetensorsWriter& written() const { return writer_; }

 private:
  SafetensorsWriter writer_;
  Metadata metadata_;
};

}  // namespace

absl::Status PrepareFolder(const Model& input, const std::string& folder, Outputs& outputs) {
  std::error_code error;
  const fs::path whole = fs::weakly_canonical(fs::absolute(folder, error), error);
  const fs::path from_input = whole.lexically_relative(fs::canonical(input.folder, error));
  if (!from_input.empty() && *from_input.begin() != "..") {
    return absl::InvalidArgumentError(folder + " is the input or lies in it; write elsewhere");
  }
  RETURN_IF_ERROR(outputs.AddFolder(folder));
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.front() == '.') continue;
    if (!outputs.force()) {
      return absl::AlreadyExistsError(folder + " exists and has files; --force replaces them");
    }
    if (name == kIndexName ||
        (absl::StartsWith(name, "model") && absl::EndsWith(name, ".safetensors"))) {
      RETURN_IF_ERROR(outputs.Retire(entry->path()));
    }
  }
  return absl::OkStatus();
}

absl::Status WriteModel(const Model& input, const Json& config, const std::vector<Plan>& plans,
                        const fs::path& folder, Outputs& outputs, Runner& runner) {
  // Being first, it appears last, and no loader takes a folder without it.
  ASSIGN_OR_RETURN(File* const config_file, outputs.Add(folder / kConfigName));
  RETURN_IF_ERROR(config_file->Append(DumpSettings(config) + "\n"));
  RETURN_IF_ERROR(CopyCompanions(input, folder, outputs, runner.stop()));

  Metadata weight_map;
  int64_t size = 0;
  for (size_t i = 0; i < plans.size(); ++i) {
    // All that it held has gone to tensors in other shards.
    if (plans[i].empty()) continue;
    const Shard& shard = input.shards[i];
    ASSIGN_OR_RETURN(File* const file, outputs.Add(folder / shard.name));
    ShardWriter writer(*file, plans[i], shard.file.metadata, runner.stop());
    RETURN_IF_ERROR(runner.Run(plans[i], writer));
    RETURN_IF_ERROR(file->Close());
    for (const std::string& name : writer.written().names()) weight_map[name] = shard.name;
    size += writer.written().data_size();
  }
  ASSIGN_OR_RETURN(File* const index, outputs.Add(folder / kIndexName));
  const Json contents = {{"metadata", {{"total_size", size}}}, {"weight_map", weight_map}};
  return index->Append(Dump(contents, 2) + "\n");
}

int64_t BytesInModel(const Step& step) {
  int64_t size = 0;
  for (const StoredArray& array : ArraysOf(step)) size += SafetensorsSize(array);
  return size;
}

}  // namespace quantwire::files
