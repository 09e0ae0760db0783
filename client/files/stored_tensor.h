// A tensor as a file of any format holds it.

#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "quantwire/client.h"

namespace quantwire::files {

// One array of a file, whose data is row-major and little-endian.
struct StoredArray {
  std::string name{};
  // Maybe one that the service lacks, such as "int64". Empty where the file does not say.
  std::string dtype{};
  Shape shape{};
  Source data{};
};

struct StoredTensor {
  // What to call it in a message.
  std::string label{};
  StoredArray array{};
  // How to read `array`, where its own type does not say it all.
  std::optional<EncodingFile> description{};
  // Parameter arrays that `description` leaves out, by the names of their fields.
  std::map<std::string, StoredArray> parameters{};
};

// Calls `visit(name, member...)` for each parameter array, with that member of each of `holders`,
// which are Encodings or ParameterStreams.
template <class Visit, class... Holders>
void ForEachParameter(const Visit& visit, Holders&... holders) {
  visit("scale", holders.scale...);
  visit("multiplier", holders.multiplier...);
  visit("zero_point", holders.zero_point...);
  visit("offset", holders.offset...);
  visit("min", holders.min...);
  visit("max", holders.max...);
  visit("tensor_scale", holders.tensor_scale...);
}

// float16, bfloat16, float32 or float64.
bool IsWideFloat(const std::string& dtype);

// Of a shape that has been checked.
int64_t ElementCount(const Shape& shape);

// "[2, 3]".
std::string Show(const Shape& shape);

enum class Content {
  kValues,
  kCodes,
  // Integers or narrow floats with no word on what they stand for.
  kUnknown,
};

Content ContentOf(const StoredTensor& tensor);

// The tensor's type: that of its codes, not of the array that holds their bits.
const std::string& TypeOf(const StoredTensor& tensor);

// The tensor as the client takes it, if its description fits its array.
absl::StatusOr<TensorSource> Interpret(const StoredTensor& tensor);

// An array as the numbers that its elements are, if a type of the service can hold them.
std::optional<TensorSource> AsNumbers(const StoredArray& array, const Capabilities& capabilities);

// The type and shape of the array for a result. A type that the format lacks is stored as unsigned
// integers: one to an element where an element takes one or two bytes, and flat bytes otherwise.
StoredArray ArrayFor(const ResultHeader& result, bool format_has_type);

}  // namespace quantwire::files
