#include "client/files/safetensors.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "client/files/json.h"
#include "client/files/mistaken.h"
#include "client/files/sources.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

constexpr int64_t kLengthSize = 8;
constexpr int64_t kAlignment = 8;
constexpr char kMetadataKey[] = "__metadata__";

struct SafetensorsType {
  const char* code;
  const char* dtype;
  int bits;
  // Older readers refuse a whole file that names it.
  bool recent = false;
};

constexpr SafetensorsType kSafetensorsTypes[] = {
    {"F64", "float64", 64},
    {"F32", "float32", 32},
    {"F16", "float16", 16},
    {"BF16", "bfloat16", 16},
    {"I64", "int64", 64},
    {"U64", "uint64", 64},
    {"I32", "int32", 32},
    {"U32", "uint32", 32},
    {"I16", "int16", 16},
    {"U16", "uint16", 16},
    {"I8", "int8", 8},
    {"U8", "uint8", 8},
    {"BOOL", "bool", 8},
    {"F8_E4M3", "float8_e4m3fn", 8},
    {"F8_E5M2", "float8_e5m2", 8},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz", 8, true},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz", 8, true},
    {"F8_E8M0", "float8_e8m0fnu", 8, true},
    {"F6_E2M3", "float6_e2m3fn", 6, true},
    {"F6_E3M2", "float6_e3m2fn", 6, true},
    {"F4", "float4_e2m1fn", 4, true},
    {"C64", "complex64", 64, true},
};

const SafetensorsType* FindBy(const char* SafetensorsType::* field, const std::string& value) {
  const SafetensorsType* found = std::ranges::find(kSafetensorsTypes, value, field);
  return found == std::end(kSafetensorsTypes) ? nullptr : found;
}

// Nothing where the elements overflow or do not fill whole bytes.
std::optional<int64_t> BytesOf(const SafetensorsType& type, const Shape& shape) {
  int64_t bits = type.bits;
  for (const int64_t length : shape) {
    if (__builtin_mul_overflow(bits, length, &bits)) return std::nullopt;
  }
  return bits % 8 == 0 ? std::optional(bits / 8) : std::nullopt;
}

std::optional<Shape> Naturals(const Json& json) {
  if (!json.is_array()) return std::nullopt;
  Shape values;
  for (const Json& item : json) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > INT64_MAX) return std::nullopt;
    values.push_back(item.get<int64_t>());
  }
  return values;
}

struct PlacedArray {
  StoredArray array;
  int64_t begin = 0;
  int64_t end = 0;
};

absl::StatusOr<PlacedArray> ParseEntry(const File& file, const std::string& name,
                                       const Json& entry) {
  const auto invalid = [&](const auto&... cause) {
    return file.Invalid(absl::StrCat("has a damaged header: tensor \"", name, "\" ", cause...));
  };
  const Json& code = Member(entry, "dtype");
  std::optional<Shape> shape = Naturals(Member(entry, "shape"));
  const std::optional<Shape> offsets = Naturals(Member(entry, "data_offsets"));
  if (!code.is_string() || !shape || !offsets || offsets->size() != 2) {
    return invalid(R"(needs a "dtype", a "shape" and two "data_offsets", none negative)");
  }
  const SafetensorsType* type = FindBy(&SafetensorsType::code, code.get<std::string>());
  if (type == nullptr) return invalid("has the unknown type ", Dump(code).substr(0, 40));
  if (BytesOf(*type, *shape) != offsets->back() - offsets->front()) {
    return invalid("has data_offsets ", Show(*offsets), ", which do not hold ", type->code,
                   " of shape ", Show(*shape).substr(0, 200));
  }
  return PlacedArray{{.name = name, .dtype = type->dtype, .shape = *std::move(shape)},
                     offsets->front(),
                     offsets->back()};
}

absl::StatusOr<Metadata> ParseMetadata(const File& file, const Json& json) {
  Metadata metadata;
  if (json.is_null()) return metadata;
  if (!json.is_object() || !std::ranges::all_of(json, &Json::is_string)) {
    return file.Invalid("has a damaged header: its __metadata__ must map names to strings");
  }
  json.get_to(metadata);
  return metadata;
}

// Sorts the arrays, which must then cover `size` bytes exactly.
absl::Status CheckPlaces(const File& file, std::vector<PlacedArray>& placed, int64_t size) {
  std::ranges::sort(placed, {},
                    [](const PlacedArray& a) { return std::tie(a.begin, a.end, a.array.name); });
  const auto unclaimed = [&](int64_t from, int64_t to) {
    return file.Invalid(
        absl::StrCat("is damaged: bytes ", from, " to ", to, " of its data belong to no tensor"));
  };
  int64_t end = 0;
  for (size_t i = 0; i < placed.size(); end = placed[i++].end) {
    if (placed[i].begin < end) {
      return file.Invalid(absl::StrCat("is damaged: the offsets of \"", placed[i - 1].array.name,
                                       "\" and \"", placed[i].array.name, "\" overlap"));
    }
    if (placed[i].begin > end) return unclaimed(end, placed[i].begin);
  }
  if (end < size) return unclaimed(end, size);
  if (end == size) return absl::OkStatus();
  return file.Invalid(
      absl::StrCat("is truncated: it has ", size, " bytes of data, and its tensors take ", end));
}

absl::StatusOr<std::string> ReadHeaderText(const File& file) {
  ASSIGN_OR_RETURN(const std::string start, file.ReadStart());
  if (!StartsLikeSafetensors(start)) {
    return file.Invalid(Mistaken(start).value_or(file.size() <= kLengthSize
                                                     ? "is truncated: it ends inside its header"
                                                     : "is not a .safetensors file"));
  }
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthSize);
  if (length > kMaxJsonSize) {
    return file.Invalid(
        absl::StrCat("has a header of ", length, " bytes; the limit is ", kMaxJsonSize));
  }
  if (static_cast<int64_t>(length) > file.size() - kLengthSize) {
    return file.Invalid("is truncated: it ends inside its header");
  }
  return file.ReadText(kLengthSize, static_cast<int64_t>(length));
}

}  // namespace

bool StartsLikeSafetensors(const std::string& start) {
  // Its length may start like anything, such as a pickle, but ends in zeros.
  const size_t first = start.find_first_not_of(" \t\r\n", kLengthSize);
  return first != std::string::npos && start[first] == '{' && start[kLengthSize - 1] == '\0';
}

absl::StatusOr<Safetensors> ReadSafetensors(const std::shared_ptr<File>& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadHeaderText(*file));
  const absl::StatusOr<Json> header = ParseObject(text);
  if (!header.ok()) {
    return file->Invalid(absl::StrCat("has a header that ", header.status().message()));
  }
  Safetensors contents;
  ASSIGN_OR_RETURN(contents.metadata, ParseMetadata(*file, Member(*header, kMetadataKey)));
  std::vector<PlacedArray> placed;
  for (const auto& [name, entry] : header->get_ref<const Json::object_t&>()) {
    if (name == kMetadataKey) continue;
    ASSIGN_OR_RETURN(placed.emplace_back(), ParseEntry(*file, name, entry));
  }
  const int64_t start = kLengthSize + std::ssize(text);
  RETURN_IF_ERROR(CheckPlaces(*file, placed, file->size() - start));
  for (PlacedArray& each : placed) {
    each.array.data = FileSource(file, start + each.begin, each.end - each.begin);
    contents.arrays.push_back(std::move(each.array));
  }
  return contents;
}

bool IsSafetensorsType(const std::string& dtype) {
  const SafetensorsType* type = FindBy(&SafetensorsType::dtype, dtype);
  return type != nullptr && !type->recent;
}

int64_t SafetensorsSize(const StoredArray& array) {
  return BytesOf(*FindBy(&SafetensorsType::dtype, array.dtype), array.shape).value_or(0);
}

void SafetensorsWriter::Expect(const std::string& name, const Shape& shape) {
  // The shape may become a count of bytes, and no offset reaches a petabyte.
  constexpr char kRest[] = R"(:{"data_offsets":[999999999999999,999999999999999],)"
                           R"("dtype":"F8_E4M3FNUZ","shape":9},)";
  room_ += std::ssize(Dump(name)) + std::ssize(Show(shape)) + std::ssize(kRest);
}

void SafetensorsWriter::ExpectMetadata(const std::string& key, const std::string& value) {
  room_ += std::ssize(Dump(key)) + std::ssize(Dump(value)) + 2;
}

int64_t SafetensorsWriter::DataStart() const {
  constexpr int64_t kFrame = sizeof R"({"__metadata__":{},})";
  return (kLengthSize + kFrame + room_ + kAlignment - 1) / kAlignment * kAlignment;
}

absl::StatusOr<Sink> SafetensorsWriter::Add(const std::string& name, const std::string& dtype,
                                            const Shape& shape) {
  if (DataStart() - kLengthSize > kMaxJsonSize) {
    return file_.Invalid(absl::StrCat("would have a header past the limit of ", kMaxJsonSize));
  }
  if (name == kMetadataKey || !names_.insert(name).second) {
    return file_.Invalid(absl::StrCat("would have two entries called \"", name, "\""));
  }
  const SafetensorsType* type = FindBy(&SafetensorsType::dtype, dtype);
  const std::optional<int64_t> size = type == nullptr ? std::nullopt : BytesOf(*type, shape);
  if (!size) return file_.Invalid(absl::StrCat("cannot hold ", dtype, " of shape ", Show(shape)));

  const bool in_tail = *size % kAlignment != 0;
  if (in_tail && tail_ == nullptr) {
    ASSIGN_OR_RETURN(tail_, File::Scratch(file_.name()));
  }
  int64_t& end = in_tail ? tail_end_ : end_;
  entries_.push_back({{name, type->code, shape, {.size = *size}}, type->bits, in_tail, end});
  end += *size;
  return Sink([this, &entry = entries_.back()](Bytes bytes) { return Write(entry, bytes); });
}

absl::Status SafetensorsWriter::Write(Entry& entry, Bytes bytes) {
  const int64_t offset = entry.offset + entry.written;
  entry.written += std::ssize(bytes);
  return entry.in_tail ? tail_->Write(offset, bytes) : file_.Write(DataStart() + offset, bytes);
}

absl::Status SafetensorsWriter::Copy(const StoredArray& array) {
  ASSIGN_OR_RETURN(const Sink sink, Add(array.name, array.dtype, array.shape));
  return Pour(array.data, sink, stop_);
}

// The widest elements go first, so that each array is aligned to its own.
absl::Status SafetensorsWriter::AppendTail() {
  std::vector<Entry*> waiting;
  for (Entry& entry : entries_) {
    if (entry.in_tail) waiting.push_back(&entry);
  }
  std::ranges::sort(waiting, {}, [](const Entry* e) { return std::pair(-e->bits, e->offset); });
  for (Entry* entry : waiting) {
    const Source data = FileSource(tail_, entry->offset, entry->written);
    std::tie(entry->in_tail, entry->offset, entry->written) = std::tuple(false, end_, 0);
    end_ += data.size;
    RETURN_IF_ERROR(Pour(data, [&](Bytes bytes) { return Write(*entry, bytes); }, stop_));
  }
  return absl::OkStatus();
}

absl::Status SafetensorsWriter::Finish(const Metadata& metadata) {
  RETURN_IF_ERROR(AppendTail());
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  for (const auto& [array, bits, in_tail, offset, written] : entries_) {
    if (written != array.data.size) {
      return absl::DataLossError(
          absl::StrCat("\"", array.name, "\" got ", written, " bytes of ", array.data.size));
    }
    header[array.name] = {{"dtype", array.dtype},
                          {"shape", array.shape},
                          {"data_offsets", Shape{offset, offset + written}}};
  }
  std::string text = Dump(header);
  const int64_t length = DataStart() - kLengthSize;
  if (std::ssize(text) > length) {
    return absl::InternalError("the header of " + file_.name() + " outgrew the room left for it");
  }
  text.resize(length, ' ');
  RETURN_IF_ERROR(file_.Write(0, std::as_bytes(std::span(&length, 1))));
  RETURN_IF_ERROR(file_.Write(kLengthSize, std::as_bytes(std::span(text))));
  return absl::OkStatus();
}

}  // namespace quantwire::files
