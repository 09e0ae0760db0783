// The safetensors format: the length of a header, that header in JSON, then the data of its arrays
// with no gaps between.

#pragma once

#include <deque>
#include <memory>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "client/files/container.h"
#include "client/files/file.h"

namespace quantwire::files {

struct Safetensors {
  // In the order of their data.
  std::vector<StoredArray> arrays;
  Metadata metadata;
};

// Takes a file's first bytes.
bool StartsLikeSafetensors(const std::string& start);

absl::StatusOr<Safetensors> ReadSafetensors(const std::shared_ptr<File>& file);

// Whether the format has long had this type, so that its readers all know it.
bool IsSafetensorsType(const std::string& dtype);

// The bytes of an array that the format can hold.
int64_t SafetensorsSize(const StoredArray& array);

// Writes arrays whose types and shapes need not be known at the start, each aligned to its
// elements. The header comes last, in room that was left for it, and spaces fill what remains.
class SafetensorsWriter {
 public:
  SafetensorsWriter(File& file, std::stop_token stop) : file_(file), stop_(std::move(stop)) {}

  // Before the first array is added: leaves room for one whose name and shape are no longer than
  // these, and for an item of metadata.
  void Expect(const std::string& name, const Shape& shape);
  void ExpectMetadata(const std::string& key, const std::string& value);

  // The sink for an array's bytes. Several may be open at once, on any threads, and all must be
  // full by Finish.
  absl::StatusOr<Sink> Add(const std::string& name, const std::string& dtype, const Shape& shape);
  absl::Status Copy(const StoredArray& array);

  absl::Status Finish(const Metadata& metadata);

  const std::set<std::string>& names() const { return names_; }
  int64_t data_size() const { return end_; }

 private:
  struct Entry {
    StoredArray array;
    int bits = 0;
    // It lies in `tail_` until Finish.
    bool in_tail = false;
    int64_t offset = 0;
    int64_t written = 0;
  };

  int64_t DataStart() const;
  absl::Status Write(Entry& entry, Bytes bytes);
  absl::Status AppendTail();

  File& file_;
  std::stop_token stop_;
  int64_t room_ = 0;
  int64_t end_ = 0;
  std::deque<Entry> entries_;
  std::set<std::string> names_;
  // Holds the arrays whose sizes would put those after them out of alignment.
  std::shared_ptr<File> tail_;
  int64_t tail_end_ = 0;
};

}  // namespace quantwire::files
