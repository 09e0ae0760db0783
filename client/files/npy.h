// Tensors in .npy files. A file holds plain floats, or codes, whose encoding is in a JSON file of
// the same name with ".json" appended.

#pragma once

#include <filesystem>

#include "client/files/container.h"

namespace quantwire::files {

// The tensor is named as its file is.
extern const Container kNpy;

std::filesystem::path EncodingPath(const std::filesystem::path& npy);

// As against a user's own notes under that name.
bool IsEncodingFile(const std::filesystem::path& path);

}  // namespace quantwire::files
