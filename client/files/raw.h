// A tensor as bare bytes, as devices dump them. Its type and shape come from the reader's options,
// or from the encoding file that is written beside it, as beside a .npy file.

#pragma once

#include <filesystem>

#include "client/files/container.h"

namespace quantwire::files {

inline constexpr char kHowToReadRaw[] = "give its type and shape, as --from int8 --shape 1,1000";

// No contents tell it, so it is read by ReadRaw.
extern const Container kRaw;

// Whether it ends in .bin or .raw, or is kStandardStream.
bool IsRawName(const std::filesystem::path& path);

// Whether the options or an encoding file say that this input is raw.
bool IsSaidToBeRaw(const std::filesystem::path& path, const ReadOptions& options);

// A file or a pipe.
absl::StatusOr<TensorFile> ReadRaw(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace quantwire::files
