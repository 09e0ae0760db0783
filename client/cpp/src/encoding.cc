#include "quantwire/encoding.h"

#include <charconv>
#include <cmath>
#include <iterator>
#include <limits>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire {
namespace {

using Json = nlohmann::json;

constexpr char kFormat[] = "quantwire-encoding";
constexpr int kVersion = 1;

// Calls `visit(key, field)` for each field, in the order that they are written.
template <class File, class Visit>
void ForEachField(File& file, const Visit& visit) {
  auto& encoding = file.encoding;
  visit("shape", file.shape);
  visit("dtype", encoding.dtype);
  visit("profile", encoding.profile);
  visit("axis", encoding.axis);
  visit("block_size", encoding.block_size);
  visit("block_shape", encoding.block_shape);
  visit("clamp", encoding.clamp);
  visit("symmetric", encoding.symmetric);
  visit("saturate", encoding.saturate);
  visit("scale_dtype", encoding.scale_dtype);
  visit("scale", encoding.scale);
  visit("multiplier", encoding.multiplier);
  visit("zero_point", encoding.zero_point);
  visit("offset", encoding.offset);
}

template <class T>
Json Write(const T& value) {
  return value;
}

// The shortest decimal that gives `value` back to a reader that goes through float64, as all do.
Json Write(float value) {
  char text[32];
  double shortest = value;
  std::from_chars(text, std::to_chars(text, std::end(text), value).ptr, shortest);
  return static_cast<float>(shortest) == value ? shortest : static_cast<double>(value);
}

Json Write(const Clamp& clamp) { return Json::array({clamp.low, clamp.high}); }

template <class T>
Json Write(const std::vector<T>& values) {
  Json array = Json::array();
  for (const T& value : values) array.push_back(Write(value));
  return array;
}

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

absl::Status Mismatch(const char* key, const Json& found, const char* wanted) {
  const std::string shown =
      found.is_primitive() ? Dump(found).substr(0, 60) : absl::StrCat("an ", found.type_name());
  return absl::InvalidArgumentError(
      absl::StrCat("\"", key, "\" has ", shown, " where it needs ", wanted));
}

absl::Status Read(const char* key, const Json& json, std::string& into) {
  if (!json.is_string()) return Mismatch(key, json, "a string");
  json.get_to(into);
  return absl::OkStatus();
}

absl::Status Read(const char* key, const Json& json, bool& into) {
  if (!json.is_boolean()) return Mismatch(key, json, "true or false");
  json.get_to(into);
  return absl::OkStatus();
}

absl::Status Read(const char* key, const Json& json, float& into) {
  if (!json.is_number() || std::isinf(into = static_cast<float>(json.get<double>()))) {
    return Mismatch(key, json, "a number in the range of float32");
  }
  return absl::OkStatus();
}

template <std::signed_integral T>
absl::Status Read(const char* key, const Json& json, T& into) {
  const double value = json.is_number() ? json.get<double>() : 0.5;
  const auto lowest = static_cast<double>(std::numeric_limits<T>::min());
  if (value != std::floor(value) || value < lowest || value >= -lowest) {
    return Mismatch(key, json, sizeof(T) == 4 ? "a 32-bit integer" : "a 64-bit integer");
  }
  json.get_to(into);
  return absl::OkStatus();
}

absl::Status Read(const char* key, const Json& json, Clamp& into) {
  if (!json.is_array() || json.size() != 2) return Mismatch(key, json, "[low, high]");
  RETURN_IF_ERROR(Read(key, json[0], into.low));
  return Read(key, json[1], into.high);
}

// A lone number stands for an array of one.
template <class T>
absl::Status Read(const char* key, const Json& json, std::vector<T>& into) {
  if (json.is_object()) return Mismatch(key, json, "a flat array");
  into.reserve(json.size());
  for (const Json& item : json) RETURN_IF_ERROR(Read(key, item, into.emplace_back()));
  return absl::OkStatus();
}

template <class T>
absl::Status Read(const char* key, const Json& json, std::optional<T>& into) {
  return Read(key, json, into.emplace());
}

}  // namespace

absl::StatusOr<EncodingFile> EncodingFile::FromJson(std::string_view json) {
  Json object;
  try {
    object = Json::parse(json);
  } catch (const Json::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("not JSON in UTF-8: ", std::string(error.what()).substr(0, 200)));
  }
  if (!object.is_object() || object["format"] != kFormat) {
    return absl::InvalidArgumentError(
        absl::StrCat(R"(not an encoding file: it has no "format": ")", kFormat, "\""));
  }
  if (object["version"] != kVersion) {
    return Mismatch("version", object["version"], "1: a later version needs a later quantwire");
  }
  object.erase("format");
  object.erase("version");

  EncodingFile file;
  absl::Status status;
  std::string known;
  ForEachField(file, [&](const char* key, auto& field) {
    if (const Json& value = object[key]; !value.is_null()) status.Update(Read(key, value, field));
    object.erase(key);
    absl::StrAppend(&known, known.empty() ? "" : ", ", key);
  });
  RETURN_IF_ERROR(status);
  if (!object.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "unknown key ", Dump(object.begin().key()).substr(0, 60), "; the keys are ", known));
  }
  if (file.encoding.dtype.empty()) return absl::InvalidArgumentError("\"dtype\" is missing");
  return file;
}

std::string EncodingFile::ToJson() const {
  // One key to a line, so that the long arrays at the end hide nothing.
  std::string text = absl::StrCat("{\n  \"format\": \"", kFormat, "\",\n  \"version\": ", kVersion);
  ForEachField(*this, [&](const char* key, const auto& field) {
    if (field == std::remove_cvref_t<decltype(field)>{}) return;
    absl::StrAppend(&text, ",\n  \"", key, "\": ");
    if constexpr (requires { *field; }) {
      text += Dump(Write(*field));
    } else {
      text += Dump(Write(field));
    }
  });
  text += "\n}\n";
  return text;
}

}  // namespace quantwire
