// The keys and values of a GGUF file. Values stay in their file until they are written, since a
// vocabulary can be larger than all else that a conversion holds.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/cursor.h"

namespace quantwire::files {

class GgufMetadata {
 public:
  static constexpr uint64_t kMaxKeys = 65'536;
  static constexpr uint64_t kMaxKeyLength = 1024;
  // What Text gives of a longer string.
  static constexpr uint64_t kMaxKeptText = 256;

  // Reads `count` entries at `cursor`, which is a cursor over `file`. Errors start with `label`.
  static absl::StatusOr<GgufMetadata> Read(Cursor& cursor, uint64_t count, const Source& file,
                                           const std::string& label);

  // These give an array's first element, and nothing for a value of another kind.
  std::optional<int64_t> Integer(const std::string& key) const;
  std::optional<std::string> Text(const std::string& key) const;

  // As in ggml, a key that is set moves to the end.
  void Set(const std::string& key, uint16_t value);
  void Set(const std::string& key, uint32_t value);
  void Set(const std::string& key, int32_t value);
  void Set(const std::string& key, const std::string& value);
  void Remove(const std::string& key);

  uint64_t size() const { return entries_.size(); }

  // As in ggml, a string is cut at its first zero byte, past which llama.cpp does not read either.
  absl::Status Write(const Sink& sink) const;

 private:
  struct Entry {
    std::string key{};
    // The value's type and all that follows it.
    Source encoded{};
    std::optional<int64_t> integer{};
    std::optional<std::string> text{};
  };

  static absl::Status ReadValue(Cursor& cursor, const std::string& label, Entry& entry);
  void Put(Entry entry, const std::string& encoded);

  std::vector<Entry> entries_;
};

// A number or a string as GGUF has it.
template <class Number>
std::string GgufEncoded(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

inline std::string GgufEncoded(const std::string& text) {
  return GgufEncoded(uint64_t{text.size()}) + text;
}

}  // namespace quantwire::files
