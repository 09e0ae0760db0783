// JSON as the command reads and writes it.

#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"

namespace quantwire::cli {

using Json = nlohmann::json;

// The safetensors package has the same limit for a header.
inline constexpr int64_t kMaxJsonSize = 100'000'000;

// An object, within the limits of nesting and of values. Errors read on from the text's name.
absl::StatusOr<Json> ParseObject(const std::string& text);
absl::StatusOr<Json> LoadObject(const std::filesystem::path& path);

// The member of that name, or null where there is none or `json` is no object.
const Json& Member(const Json& json, const std::string& key);

// In ASCII, so that no control character is left. An `indent` of -1 gives one line.
std::string Dump(const Json& json, int indent = -1);

}  // namespace quantwire::cli
