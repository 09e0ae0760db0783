// JSON as the command reads and writes it.

#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"

namespace quantwire::files {

using Json = nlohmann::json;

// The safetensors package has the same limit for a header.
inline constexpr int64_t kMaxJsonSize = 100'000'000;

// An object, within the limits of nesting and of values. Errors read on from the text's name.
absl::StatusOr<Json> ParseObject(const std::string& text);

// A model's settings, as Python writes them. Numbers that Json cannot hold (NaN, the infinities and
// integers past 64 bits) come as strings that DumpSettings writes as those numbers again.
absl::StatusOr<Json> LoadSettings(const std::filesystem::path& path);
absl::StatusOr<Json> LoadObject(const std::filesystem::path& path);
std::string DumpSettings(const Json& json);

// The member of that name, or null where there is none or `json` is no object.
const Json& Member(const Json& json, const std::string& key);

// In ASCII, so that no control character is left. An `indent` of -1 gives one line.
std::string Dump(const Json& json, int indent = -1);

}  // namespace quantwire::files
