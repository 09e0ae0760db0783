// Reads and writes Protobuf messages without copying their tensor bytes.
//
// Protobuf copies a `bytes` field into a string, which costs more than converting it. So a
// message's `data` is cut out before parsing and used where the network left it, and is sent from
// where it lies, after the other fields. The wire format is unchanged.

#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace quantwire::wire {

using Format = google::protobuf::internal::WireFormatLite;
using Piece = std::span<const std::byte>;
// Bytes that lie in several buffers, none of them empty.
using Pieces = std::vector<Piece>;

template <class Slices>
Pieces PiecesOf(const Slices& slices) {
  Pieces pieces;
  pieces.reserve(slices.size());
  for (const auto& slice : slices) {
    if (slice.size() > 0) pieces.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
  }
  return pieces;
}

inline int64_t SizeOf(const Pieces& pieces) {
  int64_t size = 0;
  for (Piece piece : pieces) size += std::ssize(piece);
  return size;
}

class PieceStream : public google::protobuf::io::ZeroCopyInputStream {
 public:
  explicit PieceStream(const Pieces& pieces) : pieces_(pieces) {}

  bool Next(const void** data, int* size) override {
    if (unread_ == 0) {
      if (next_ == pieces_.size()) return false;
      unread_ = static_cast<int>(pieces_[next_++].size());
    }
    *data = pieces_[next_ - 1].last(unread_).data();
    *size = std::exchange(unread_, 0);
    position_ += *size;
    return true;
  }

  void BackUp(int count) override {
    unread_ = count;
    position_ -= count;
  }

  bool Skip(int count) override {
    const void* data = nullptr;
    for (int size = 0; count > 0; count -= size) {
      if (!Next(&data, &size)) return false;
    }
    if (count < 0) BackUp(-count);
    return true;
  }

  int64_t ByteCount() const override { return position_; }

 private:
  const Pieces& pieces_;
  size_t next_ = 0;
  int unread_ = 0;
  int64_t position_ = 0;
};

// Appends the bytes of `from` in [begin, end) to `to`.
inline void AppendRange(const Pieces& from, int64_t begin, int64_t end, Pieces& to) {
  int64_t start = 0;
  for (Piece piece : from) {
    const int64_t low = std::max<int64_t>(begin - start, 0);
    const int64_t high = std::min<int64_t>(end - start, std::ssize(piece));
    if (low < high) to.push_back(piece.subspan(low, high - low));
    start += std::ssize(piece);
  }
}

struct SplitMessage {
  Pieces data;
  Pieces rest;
};

// Separates the value of the `bytes` field with this number from the other fields. Gives nothing
// for bytes that are no message.
inline std::optional<SplitMessage> Split(const Pieces& message, int data_field) {
  const uint32_t data_tag = Format::MakeTag(data_field, Format::WIRETYPE_LENGTH_DELIMITED);
  const int64_t total = SizeOf(message);
  PieceStream stream(message);
  google::protobuf::io::CodedInputStream in(&stream);
  // Where a field occurs twice, Protobuf keeps the last.
  int field_begin = 0;
  int data_size = 0;
  int field_end = 0;
  while (in.CurrentPosition() < total) {
    const int position = in.CurrentPosition();
    const uint32_t tag = in.ReadTag();
    if (tag != data_tag) {
      if (!Format::SkipField(&in, tag)) return std::nullopt;
      continue;
    }
    if (!in.ReadVarintSizeAsInt(&data_size) || !in.Skip(data_size)) {
      return std::nullopt;
    }
    field_begin = position;
    field_end = in.CurrentPosition();
  }
  SplitMessage split;
  AppendRange(message, field_end - data_size, field_end, split.data);
  AppendRange(message, 0, field_begin, split.rest);
  AppendRange(message, field_end, total, split.rest);
  return split;
}

inline bool Parse(const Pieces& message, google::protobuf::MessageLite& result) {
  if (message.size() == 1) {
    return result.ParseFromArray(message[0].data(), static_cast<int>(message[0].size()));
  }
  PieceStream stream(message);
  return result.ParseFromZeroCopyStream(&stream);
}

// Appends what makes the next `size` bytes a value of that field.
inline void AppendOpening(int field, size_t size, std::string& to) {
  uint8_t opening[16];
  uint8_t* end = Format::WriteTagToArray(field, Format::WIRETYPE_LENGTH_DELIMITED, opening);
  to.append(opening, google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(size, end));
}

// `message`, and then what makes the next `data_size` bytes the value of that `bytes` field.
inline std::string Head(const google::protobuf::MessageLite& message, int data_field,
                        size_t data_size) {
  std::string head = message.SerializeAsString();
  if (data_size > 0) AppendOpening(data_field, data_size, head);
  return head;
}

}  // namespace quantwire::wire
