#include "client/cli/files/tensor_file.h"

#include <algorithm>

#include "client/cli/files/mistaken.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/npy_header.h"
#include "client/cli/files/safetensors.h"
#include "client/cli/files/safetensors_tensors.h"
#include "common/status_macros.h"

namespace quantwire::cli {

int64_t DataSize(const TensorFile& file) {
  int64_t size = 0;
  for (const StoredTensor& tensor : file.tensors) size += tensor.array.data.size;
  return size;
}

absl::StatusOr<TensorFile> OpenSafetensors(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const auto file, File::Open(path));
  ASSIGN_OR_RETURN(Safetensors contents, ReadSafetensors(file));
  return GatherTensors(path, std::move(contents));
}

absl::StatusOr<TensorFile> OpenTensorFile(const std::filesystem::path& path,
                                          const std::filesystem::path& scratch,
                                          const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const auto file, File::Open(path));
  ASSIGN_OR_RETURN(const std::string start, file->ReadText(0, std::min<int64_t>(file->size(), 32)));
  if (StartsLikeNpy(start)) {
    ASSIGN_OR_RETURN(StoredTensor tensor, ReadNpy(file, scratch, stop));
    return TensorFile{.format = Format::kNpy, .tensors = {std::move(tensor)}};
  }
  if (StartsLikeSafetensors(start) || Ending(path) == ".safetensors") {
    return OpenSafetensors(path);
  }
  return file->Invalid(Mistaken(start).value_or("is neither a .npy nor a .safetensors file"));
}

}  // namespace quantwire::cli
