#include "client/files/container.h"

#include "absl/strings/str_cat.h"
#include "client/files/gguf_tensors.h"
#include "client/files/mistaken.h"
#include "client/files/npy.h"
#include "client/files/safetensors_tensors.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

constexpr const Container* kContainers[] = {&kNpy, &kSafetensors, &kGguf};

// ".npy, .safetensors or .gguf".
std::string Endings() {
  std::string endings;
  for (const Container* const& container : kContainers) {
    const char* joint = &container + 1 == std::end(kContainers) ? " or " : ", ";
    absl::StrAppend(&endings, endings.empty() ? "" : joint, container->ending);
  }
  return endings;
}

}  // namespace

int64_t DataSize(const TensorFile& file) {
  int64_t size = 0;
  for (const StoredTensor& tensor : file.tensors) size += tensor.array.data.size;
  return size;
}

absl::StatusOr<TensorFile> OpenTensorFile(const std::filesystem::path& path,
                                          const ReadOptions& options) {
  ASSIGN_OR_RETURN(const auto file, File::Open(path));
  ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  for (const Container* container : kContainers) {
    if (container->starts_like(start)) return container->read(file, options);
  }
  // This format has no magic number, so its reader has more to say about a damaged start.
  if (Ending(path) == kSafetensors.ending) return kSafetensors.read(file, options);
  return file->Invalid(Mistaken(start).value_or("is not a " + Endings() + " file"));
}

absl::StatusOr<const Container*> ContainerFor(const std::filesystem::path& path) {
  for (const Container* container : kContainers) {
    if (Ending(path) == container->ending) return container;
  }
  return absl::InvalidArgumentError(absl::StrCat(path.string(), " must end in ", Endings(),
                                                 ", which are the formats that can be written"));
}

}  // namespace quantwire::files
