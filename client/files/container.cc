#include "client/files/container.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/files/gguf_tensors.h"
#include "client/files/mistaken.h"
#include "client/files/npy.h"
#include "client/files/pipe.h"
#include "client/files/raw.h"
#include "client/files/safetensors_tensors.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

constexpr const Container* kContainers[] = {&kNpy, &kSafetensors, &kGguf};

// ".npy, .safetensors, .gguf".
std::string Endings() {
  return absl::StrJoin(kContainers, ", ", [](std::string* out, const Container* container) {
    out->append(container->ending);
  });
}

}  // namespace

int64_t DataSize(const TensorFile& file) {
  int64_t size = 0;
  for (const StoredTensor& tensor : file.tensors) size += tensor.array.data.size;
  return size;
}

absl::StatusOr<TensorFile> OpenTensorFile(const std::filesystem::path& path,
                                          const ReadOptions& options) {
  const bool raw = IsSaidToBeRaw(path, options);
  if (raw && IsPipe(path)) return ReadRaw(path, options);
  ASSIGN_OR_RETURN(const auto file, File::Open(path));
  ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  for (const Container* container : kContainers) {
    if (!container->starts_like(start)) continue;
    // Raw bytes may start in any way, but hardly with the six of this format's signature.
    if (raw && container != &kNpy && Ending(path) != container->ending) continue;
    if (!options.shape) return container->read(file, options);
    return file->Invalid(absl::StrCat("is a ", container->ending,
                                      " file, which has its own shapes; --shape is for raw bytes"));
  }
  if (raw) return ReadRaw(path, options);
  // This format has no magic number, so its reader has more to say about a damaged start.
  if (Ending(path) == kSafetensors.ending) return kSafetensors.read(file, options);
  const std::optional<std::string> mistaken = Mistaken(start);
  if (mistaken && !IsRawName(path)) return file->Invalid(*mistaken);
  return file->Invalid(absl::StrCat(mistaken.value_or("is not a " + Endings() + " file"),
                                    "; if it is raw, ", kHowToReadRaw));
}

absl::StatusOr<const Container*> ContainerFor(const std::filesystem::path& path) {
  if (IsRawName(path)) return &kRaw;
  for (const Container* container : kContainers) {
    if (Ending(path) == container->ending) return container;
  }
  return absl::InvalidArgumentError(
      absl::StrCat(path.string(), " must end in ", Endings(),
                   ", .bin or .raw, which are the formats that can be written"));
}

}  // namespace quantwire::files
