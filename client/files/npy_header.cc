#include "client/files/npy_header.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

constexpr char kMagic[] = "\x93NUMPY";
constexpr int64_t kMagicSize = sizeof kMagic - 1;
// numpy itself stops at 10,000.
constexpr int64_t kMaxHeaderSize = 1 << 20;
constexpr size_t kMaxRank = 64;

struct NpyType {
  // A kind and a size in bytes.
  const char* code;
  const char* dtype;
};

constexpr NpyType kNpyTypes[] = {
    {"f2", "float16"}, {"f4", "float32"}, {"f8", "float64"}, {"i1", "int8"},   {"u1", "uint8"},
    {"i2", "int16"},   {"u2", "uint16"},  {"i4", "int32"},   {"u4", "uint32"}, {"i8", "int64"},
    {"u8", "uint64"},  {"b1", "bool"},    {"V1", ""},        {"V2", ""},       {"f1", ""},
};

const NpyType* FindNpyType(const std::string& dtype) {
  const auto named = [&](const NpyType& type) { return !dtype.empty() && dtype == type.dtype; };
  const NpyType* found = std::find_if(std::begin(kNpyTypes), std::end(kNpyTypes), named);
  return found == std::end(kNpyTypes) ? nullptr : found;
}

// Reads the Python literal that a header is, such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class Literal {
 public:
  explicit Literal(absl::string_view text) : rest_(text) {}

  bool Take(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  bool AtEnd() const { return absl::StripAsciiWhitespace(rest_).empty(); }

  std::optional<std::string> String() {
    const char quote = Take("'") ? '\'' : Take("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == absl::string_view::npos) return std::nullopt;
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> Bool() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<Shape> Tuple() {
    if (!Take("(")) return std::nullopt;
    Shape shape;
    while (!Take(")")) {
      const absl::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      if (shape.size() == kMaxRank || !absl::SimpleAtoi(digits, &shape.emplace_back())) {
        return std::nullopt;
      }
      rest_.remove_prefix(digits.size());
      Take("L");  // From Python 2.
      if (!Take(",")) return Take(")") ? std::optional(shape) : std::nullopt;
    }
    return shape;
  }

 private:
  absl::string_view rest_;
};

absl::Status ParseType(const File& file, const std::string& descr, NpyHeader& header) {
  const std::string code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const NpyType& type : kNpyTypes) {
    if (code != type.code) continue;
    header.dtype = type.dtype;
    header.item_size = code[1] - '0';
    header.big_endian = descr[0] == '>';
    return absl::OkStatus();
  }
  if (absl::StartsWith(code, "O")) {
    return file.Invalid("holds pickled Python objects, not an array of numbers");
  }
  return file.Invalid(absl::StrCat("has the numpy type '", descr.substr(0, 40),
                                   "', but must hold integers or floats of up to 64 bits"));
}

absl::Status ParseFields(const File& file, const std::string& text, NpyHeader& header) {
  absl::Status damaged =
      file.Invalid("has a damaged header: it must give 'descr', 'fortran_order' and 'shape'");
  Literal literal(text);
  std::optional<std::string> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  if (!literal.Take("{")) return damaged;
  while (!literal.Take("}")) {
    const std::optional<std::string> key = literal.String();
    if (!literal.Take(":")) return damaged;
    if (key == "descr" && literal.Take("[")) {
      return file.Invalid("holds records with named fields; save one field as its own array");
    }
    const bool read = (key == "descr" && (descr = literal.String())) ||
                      (key == "fortran_order" && (fortran_order = literal.Bool()).has_value()) ||
                      (key == "shape" && (shape = literal.Tuple()));
    if (!read) return damaged;
    literal.Take(",");
  }
  if (!literal.AtEnd() || !descr || !fortran_order || !shape) return damaged;
  header.fortran_order = *fortran_order;
  header.shape = *std::move(shape);
  return ParseType(file, *descr, header);
}

}  // namespace

bool StartsLikeNpy(const std::string& start) {
  return !start.empty() && absl::StartsWith(kMagic, start.substr(0, kMagicSize));
}

absl::StatusOr<NpyHeader> ReadNpyHeader(const File& file) {
  ASSIGN_OR_RETURN(const std::string start, file.ReadStart());
  if (start.size() < kMagicSize + 6) return file.Invalid("is truncated: it ends inside its header");
  const int version = static_cast<unsigned char>(start[kMagicSize]);
  if (version < 1 || version > 3) {
    return file.Invalid(absl::StrCat("is a .npy file of version ", version, "; 1 to 3 are known"));
  }
  const int length_size = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &start[kMagicSize + 2], length_size);
  if (length > kMaxHeaderSize) {
    return file.Invalid(
        absl::StrCat("has a header of ", length, " bytes; the limit is ", kMaxHeaderSize));
  }
  NpyHeader header;
  header.offset = kMagicSize + 2 + length_size + length;
  ASSIGN_OR_RETURN(const std::string text, file.ReadText(header.offset - length, length));
  RETURN_IF_ERROR(ParseFields(file, text, header));

  const std::string shape = absl::StrCat("shape [", absl::StrJoin(header.shape, ", "), "]");
  header.size = header.item_size;
  for (const int64_t axis : header.shape) {
    if (__builtin_mul_overflow(header.size, axis, &header.size)) {
      return file.Invalid(absl::StrCat("has ", shape, ", which is too large for any file"));
    }
  }
  if (const int64_t found = file.size() - header.offset; found != header.size) {
    return file.Invalid(absl::StrCat(
        found < header.size ? "is truncated" : "holds more than one array, or is damaged",
        ": it has ", found, " bytes of data, and ", shape, " takes ", header.size));
  }
  return header;
}

bool IsNpyType(const std::string& dtype) { return FindNpyType(dtype) != nullptr; }

std::string FormatNpyHeader(const std::string& dtype, const Shape& shape) {
  const char* code = FindNpyType(dtype)->code;
  std::string text = absl::StrCat("{'descr': '", code[1] == '1' ? "|" : "<", code,
                                  "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  constexpr size_t kAlignment = 64;
  text.append(kAlignment - 1 - (kMagicSize + 4 + text.size()) % kAlignment, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()),
                                          static_cast<char>(text.size() >> 8)};
  return kMagic + version_and_length + text;
}

}  // namespace quantwire::files
