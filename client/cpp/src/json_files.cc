// The encoding file and the statistics file.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <iterator>
#include <limits>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/encodings.h"
#include "client/cpp/src/statistics.h"
#include "common/status_macros.h"
#include "quantwire/encoding.h"

namespace quantwire {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;

// One end of each group's range, where null stands for `none`.
template <class Values>
struct RangeEnds {
  Values& values;
  float none;
};

template <class T, class Plain>
concept MaybeConst = std::same_as<const T, const Plain>;

// These call `visit(key, field, always_written)` for each field, in the order that they are
// written.
template <class Visit>
void ForEachField(MaybeConst<Statistics> auto& file, const Visit& visit) {
  visit("axis", file.axis);
  visit("block_size", file.block_size);
  visit("block_shape", file.block_shape);
  visit("parameter_shape", file.parameter_shape, true);
  visit("count", file.count, true);
  visit("nan_count", file.nan_count, true);
  visit("infinite_count", file.infinite_count, true);
  using Ends = RangeEnds<std::remove_reference_t<decltype((file.min))>>;
  visit("min", Ends{file.min, INFINITY}, true);
  visit("max", Ends{file.max, -INFINITY}, true);
  visit("bins", file.bins, !file.range_only);
  visit("bin_counts", file.bin_counts, !file.range_only);
}

template <class Visit>
void ForEachField(MaybeConst<EncodingFile> auto& file, const Visit& visit) {
  auto& encoding = file.encoding;
  visit("shape", file.shape);
  visit("dtype", encoding.dtype, true);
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
  visit("min", encoding.min);
  visit("max", encoding.max);
  visit("tensor_scale", encoding.tensor_scale);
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

// The library writes an infinity as null.
Json Write(const RangeEnds<const std::vector<float>>& ends) { return Write(ends.values); }

template <class T>
Json Write(const std::optional<T>& value) {
  return value ? Write(*value) : Json();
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
  into = json.is_number() ? static_cast<float>(json.get<double>()) : INFINITY;
  if (std::isinf(into)) {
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

absl::Status Read(const char* key, const Json& json, const RangeEnds<std::vector<float>>& into) {
  if (json.is_object()) return Mismatch(key, json, "a flat array");
  for (const Json& item : json) {
    float& value = into.values.emplace_back(into.none);
    if (!item.is_null()) RETURN_IF_ERROR(Read(key, item, value));
  }
  return absl::OkStatus();
}

// Gives `object` the keys of a file in this format, other than the format and the version.
absl::Status Open(std::string_view json, const char* format, const char* title, Json& object) {
  try {
    object = Json::parse(json);
  } catch (const Json::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("not JSON in UTF-8: ", std::string(error.what()).substr(0, 200)));
  }
  if (!object.is_object() || object["format"] != format) {
    return absl::InvalidArgumentError(
        absl::StrCat("not ", title, R"(: it has no "format": ")", format, "\""));
  }
  if (object["version"] != kVersion) {
    return Mismatch("version", object["version"], "1: a later version needs a later quantwire");
  }
  object.erase("format");
  object.erase("version");
  return absl::OkStatus();
}

template <class File>
absl::Status ReadFields(Json& object, File& file) {
  absl::Status status;
  absl::Status missing;
  std::string known;
  ForEachField(file, [&](const char* key, auto&& field, bool required = false) {
    if (const Json& value = object[key]; !value.is_null()) {
      status.Update(Read(key, value, field));
    } else if (required) {
      missing.Update(absl::InvalidArgumentError(absl::StrCat("\"", key, "\" is missing")));
    }
    object.erase(key);
    absl::StrAppend(&known, known.empty() ? "" : ", ", key);
  });
  RETURN_IF_ERROR(status);
  if (object.empty()) return missing;
  return absl::InvalidArgumentError(absl::StrCat(
      "unknown key ", Dump(object.begin().key()).substr(0, 60), "; the keys are ", known));
}

// One key to a line, so that the long arrays at the end hide nothing.
template <class File>
std::string WriteFields(const char* format, const File& file) {
  std::string text = absl::StrCat("{\n  \"format\": \"", format, "\",\n  \"version\": ", kVersion);
  ForEachField(file, [&]<class Field>(const char* key, const Field& field, bool required = false) {
    if constexpr (std::equality_comparable<Field>) {
      if (!required && field == Field{}) return;
    }
    absl::StrAppend(&text, ",\n  \"", key, "\": ", Dump(Write(field)));
  });
  text += "\n}\n";
  return text;
}

constexpr char kEncodingFormat[] = "quantwire-encoding";
constexpr char kStatisticsFormat[] = "quantwire-statistics";

}  // namespace

absl::StatusOr<EncodingFile> EncodingFile::FromJson(std::string_view json) {
  Json object;
  RETURN_IF_ERROR(Open(json, kEncodingFormat, "an encoding file", object));
  EncodingFile file;
  RETURN_IF_ERROR(ReadFields(object, file));
  file.encoding = internal::Canonical(std::move(file.encoding));
  return file;
}

std::string EncodingFile::ToJson() const {
  return WriteFields(kEncodingFormat, EncodingFile{internal::Canonical(encoding), shape});
}

absl::StatusOr<Statistics> Statistics::FromJson(std::string_view json) {
  Json object;
  RETURN_IF_ERROR(Open(json, kStatisticsFormat, "a statistics file", object));
  Statistics file{.range_only = object["bins"].is_null() && object["bin_counts"].is_null()};
  RETURN_IF_ERROR(ReadFields(object, file));
  RETURN_IF_ERROR(internal::CheckArrays(file));
  return file;
}

std::string Statistics::ToJson() const { return WriteFields(kStatisticsFormat, *this); }

}  // namespace quantwire
