// Files of tensors, whichever their format. A format is a Container: a reader that lists a file's
// tensors, and a writer for a plan of them.
//
//   ASSIGN_OR_RETURN(const TensorFile input, OpenTensorFile("w.safetensors", {}));
//   ASSIGN_OR_RETURN(const Container* container, ContainerFor("q.npy"));
//   ASSIGN_OR_RETURN(const auto writer, container->write({input, plan, file, outputs, warnings}));
//   RETURN_IF_ERROR(runner.Run(plan, *writer));

#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "client/files/outputs.h"
#include "client/files/plan.h"

namespace quantwire::files {

struct Container;

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  const Container* container = nullptr;
  std::filesystem::path path{};
  // In the order of their data.
  std::vector<StoredTensor> tensors{};
  // What a safetensors file says besides its tensors' encodings.
  Metadata metadata{};
};

// The bytes of the tensors' own arrays.
int64_t DataSize(const TensorFile& file);

// Where the result of one step goes. A copy uses only `sink.data`, and closes with an empty tensor.
struct Slot {
  TensorSink sink{};
  std::function<absl::Status(const Tensor& result)> close{};
  // In place of those two, for a result that is only bytes: takes them in any order, on any thread.
  std::function<absl::Status(int64_t offset, Bytes bytes)> write_at{};
};

class Writer {
 public:
  virtual ~Writer() = default;

  // Called for each step of the plan, in its order.
  virtual absl::StatusOr<Slot> Open(const Step& step) = 0;
  // Whether several slots may be open at once, each on a thread of its own.
  virtual bool concurrent() const { return false; }
  virtual absl::Status Finish() { return absl::OkStatus(); }
};

struct ReadOptions {
  // An array that has to be rewritten first goes to a temporary file beside this path.
  std::filesystem::path scratch{};
  std::stop_token stop{};
  // For raw input. A shape, of which one axis may be -1, says that the input is raw. What is left
  // out comes from the `encoding` file, or else from the one beside the input.
  std::string dtype{};
  std::optional<Shape> shape{};
  std::filesystem::path encoding{};
};

struct WriteRequest {
  const TensorFile& input;
  const Plan& plan;
  File& file;
  // For any files that belong beside `file`.
  Outputs& outputs;
  std::vector<std::string>& warnings;
  std::stop_token stop{};
};

struct Container {
  // Of its files' names.
  const char* ending;
  // Whether a file holds one tensor, whose type it may be unable to name.
  bool one_tensor;
  // Takes a file's first bytes.
  bool (*starts_like)(const std::string& start);
  absl::StatusOr<TensorFile> (*read)(const std::shared_ptr<File>& file, const ReadOptions& options);
  absl::StatusOr<std::unique_ptr<Writer>> (*write)(const WriteRequest& request);
};

// Tells the format by the contents, unless the input is raw.
absl::StatusOr<TensorFile> OpenTensorFile(const std::filesystem::path& path,
                                          const ReadOptions& options);

// The format that an output's name asks for.
absl::StatusOr<const Container*> ContainerFor(const std::filesystem::path& path);

}  // namespace quantwire::files
