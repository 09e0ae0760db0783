#include "client/files/mistaken.h"

#include <utility>

#include "absl/strings/match.h"

namespace quantwire::files {

std::optional<std::string> Mistaken(const std::string& start) {
  static constexpr char kWebPage[] = "is a web page, not the file itself; download it again";
  constexpr std::pair<const char*, const char*> kKinds[] = {
      {kLfsPointerStart, "is a Git LFS pointer, not the file itself; run `git lfs pull`"},
      {"PK",
       "is a zip archive, such as .npz or a PyTorch checkpoint; save it as .npy or .safetensors"},
      {"\x80", "is a pickle; save it as .npy or .safetensors"},
      {"\x1f\x8b", "is compressed with gzip; unpack it first"},
      {"GGUF", "is a GGUF file; name it as the input itself"},
      {"\x89HDF", "is an HDF5 file; save it as .npy or .safetensors"},
      {"<!DOCTYPE", kWebPage},
      {"<!doctype", kWebPage},
      {"<html", kWebPage},
  };
  if (start.empty()) return "is empty";
  for (const auto& [prefix, cause] : kKinds) {
    if (absl::StartsWith(start, prefix)) return cause;
  }
  return std::nullopt;
}

}  // namespace quantwire::files
