// Names the kinds of file that people bring by mistake.

#pragma once

#include <optional>
#include <string>

namespace quantwire::files {

inline constexpr char kLfsPointerStart[] = "version https://git-lfs";

// What a file that starts so is, and what to do about it, to read on from its name.
std::optional<std::string> Mistaken(const std::string& start);

}  // namespace quantwire::files
