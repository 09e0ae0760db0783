#include "client/files/gguf_metadata.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/files/sources.h"

namespace quantwire::files {
namespace {

enum ValueType : uint32_t {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kFloat32,
  kBool,
  kString,
  kArray,
  kUint64,
  kInt64,
  kFloat64,
};

// By type. A string has at least its length.
constexpr uint64_t kValueSizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};

// What comes before a value's elements, of which a scalar has one.
struct ValueHead {
  uint32_t type;
  bool array = false;
  uint64_t count = 1;
};

absl::StatusOr<ValueHead> ReadValueHead(Cursor& cursor) {
  ASSIGN_OR_RETURN(const uint32_t type, cursor.Number<uint32_t>());
  if (type != kArray) return ValueHead{type};
  ASSIGN_OR_RETURN(const uint32_t element, cursor.Number<uint32_t>());
  ASSIGN_OR_RETURN(const uint64_t count, cursor.Number<uint64_t>());
  return ValueHead{element, true, count};
}

std::optional<int64_t> IntegerIn(const std::string& bytes, uint32_t type) {
  if (type == kFloat32 || type == kFloat64 || type == kBool) return std::nullopt;
  const bool is_signed = type == kInt8 || type == kInt16 || type == kInt32;
  int64_t value = is_signed && (bytes.back() & 0x80) != 0 ? -1 : 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

absl::Status PourText(const std::string& text, const Sink& sink) {
  return sink(std::as_bytes(std::span(text)));
}

// Passes on one string, up to its first zero byte. Its length comes first, so a long one is read
// twice, by `ahead` and then by `cursor`.
absl::Status CopyString(Cursor& ahead, Cursor& cursor, const Sink& sink) {
  ASSIGN_OR_RETURN(const uint64_t size, ahead.Number<uint64_t>());
  struct {
    uint64_t length = 0;
    bool ended = false;
  } kept;
  RETURN_IF_ERROR(ahead.Pour(size, [&kept](Bytes bytes) {
    const auto zero = std::ranges::find(bytes, std::byte{0});
    if (!kept.ended) kept.length += zero - bytes.begin();
    kept.ended |= zero != bytes.end();
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(PourText(GgufEncoded(kept.length), sink));
  RETURN_IF_ERROR(cursor.Skip(sizeof size));
  RETURN_IF_ERROR(cursor.Pour(kept.length, sink));
  return cursor.Skip(size - kept.length);
}

absl::Status CopyValue(const Source& encoded, const Sink& sink) {
  const absl::Status changed = absl::AbortedError("the input's header changed while it was read");
  Cursor ahead(encoded, changed);
  Cursor cursor(encoded, changed);
  ASSIGN_OR_RETURN(const ValueHead head, ReadValueHead(ahead));
  if (head.type != kString) return cursor.Pour(encoded.size, sink);
  RETURN_IF_ERROR(cursor.Pour(ahead.position(), sink));
  for (uint64_t i = 0; i < head.count; ++i) RETURN_IF_ERROR(CopyString(ahead, cursor, sink));
  return absl::OkStatus();
}

}  // namespace

absl::Status GgufMetadata::ReadValue(Cursor& cursor, const std::string& label, Entry& entry) {
  ASSIGN_OR_RETURN(const ValueHead head, ReadValueHead(cursor));
  if (head.type == kArray || head.type > kFloat64) {
    return absl::InvalidArgumentError(absl::StrCat(
        label, " has \"", entry.key, "\" as ",
        head.type == kArray ? "an array of arrays" : absl::StrCat("a value of type ", head.type),
        ", which llama.cpp does not read either"));
  }
  const uint64_t size = kValueSizes[head.type];
  RETURN_IF_ERROR(cursor.Expect(head.count, size));
  if (head.count == 0) return absl::OkStatus();
  if (head.type != kString) {
    ASSIGN_OR_RETURN(const std::string first, cursor.Text(size));
    entry.integer = IntegerIn(first, head.type);
    return cursor.Skip((head.count - 1) * size);
  }
  for (uint64_t i = 0; i < head.count; ++i) {
    ASSIGN_OR_RETURN(uint64_t length, cursor.Number<uint64_t>());
    if (i == 0) {
      ASSIGN_OR_RETURN(entry.text, cursor.Text(std::min(length, kMaxKeptText)));
      length -= entry.text->size();
    }
    RETURN_IF_ERROR(cursor.Skip(length));
  }
  return absl::OkStatus();
}

absl::StatusOr<GgufMetadata> GgufMetadata::Read(Cursor& cursor, uint64_t count, const Source& file,
                                                const std::string& label) {
  const auto invalid = [&](const auto&... cause) {
    return absl::InvalidArgumentError(absl::StrCat(label, " ", cause...));
  };
  if (count > kMaxKeys) return invalid("claims ", count, " keys, past the limit of ", kMaxKeys);
  GgufMetadata metadata;
  std::set<std::string> keys;
  for (uint64_t i = 0; i < count; ++i) {
    Entry& entry = metadata.entries_.emplace_back();
    ASSIGN_OR_RETURN(const uint64_t length, cursor.Number<uint64_t>());
    if (length > kMaxKeyLength) {
      return invalid("claims a key of ", length, " bytes, past the limit of ", kMaxKeyLength);
    }
    ASSIGN_OR_RETURN(entry.key, cursor.Text(length));
    if (!keys.insert(entry.key).second) return invalid("has the key \"", entry.key, "\" twice");
    const int64_t start = cursor.position();
    RETURN_IF_ERROR(ReadValue(cursor, label, entry));
    entry.encoded = PartOf(file, start, cursor.position() - start);
  }
  return metadata;
}

std::optional<int64_t> GgufMetadata::Integer(const std::string& key) const {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  return entry == entries_.end() ? std::nullopt : entry->integer;
}

std::optional<std::string> GgufMetadata::Text(const std::string& key) const {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  return entry == entries_.end() ? std::nullopt : entry->text;
}

void GgufMetadata::Set(const std::string& key, uint16_t value) {
  Put({.key = key, .integer = value}, GgufEncoded(kUint16) + GgufEncoded(value));
}

void GgufMetadata::Set(const std::string& key, uint32_t value) {
  Put({.key = key, .integer = value}, GgufEncoded(kUint32) + GgufEncoded(value));
}

void GgufMetadata::Set(const std::string& key, int32_t value) {
  Put({.key = key, .integer = value}, GgufEncoded(kInt32) + GgufEncoded(value));
}

void GgufMetadata::Set(const std::string& key, const std::string& value) {
  Put({.key = key, .text = value}, GgufEncoded(kString) + GgufEncoded(value));
}

void GgufMetadata::Put(Entry entry, const std::string& encoded) {
  Remove(entry.key);
  entry.encoded = ConstantSource(std::as_bytes(std::span(encoded)));
  entries_.push_back(std::move(entry));
}

void GgufMetadata::Remove(const std::string& key) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.key == key; });
}

absl::Status GgufMetadata::Write(const Sink& sink) const {
  for (const Entry& entry : entries_) {
    RETURN_IF_ERROR(PourText(GgufEncoded(entry.key), sink));
    RETURN_IF_ERROR(CopyValue(entry.encoded, sink));
  }
  return absl::OkStatus();
}

}  // namespace quantwire::files
