#include "server/rpc/wire.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace quantwire::server {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;
using Format = google::protobuf::internal::WireFormatLite;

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
void AppendRange(const Pieces& from, int64_t begin, int64_t end, Pieces& to) {
  int64_t start = 0;
  for (kernels::Bytes piece : from) {
    const int64_t low = std::max<int64_t>(begin - start, 0);
    const int64_t high = std::min<int64_t>(end - start, std::ssize(piece));
    if (low < high) to.push_back(piece.subspan(low, high - low));
    start += std::ssize(piece);
  }
}

// Bytes of memory for a byte on the wire, with the kernels' copy. The worst is a run of empty
// strings.
constexpr int64_t kWorstGrowth = 48;

int64_t GrowthOfContents(const FieldDescriptor& field) {
  const bool varints =
      field.type() == FieldDescriptor::TYPE_INT64 || field.type() == FieldDescriptor::TYPE_SINT32;
  return varints ? 16 : 3;
}

// How far the arrays and strings, in this message and those inside it, stay below kWorstGrowth.
int64_t Savings(CodedInputStream& in, const Descriptor& type) {
  int64_t total = 0;
  while (const uint32_t tag = in.ReadTag()) {
    const FieldDescriptor* field = type.FindFieldByNumber(Format::GetTagFieldNumber(tag));
    int size = 0;
    if (field == nullptr || Format::GetTagWireType(tag) != Format::WIRETYPE_LENGTH_DELIMITED) {
      if (!Format::SkipField(&in, tag)) break;
      continue;
    }
    if (!in.ReadVarintSizeAsInt(&size)) break;
    if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
      const CodedInputStream::Limit outer = in.PushLimit(size);
      total += Savings(in, *field->message_type());
      in.PopLimit(outer);
    } else if (in.Skip(size)) {
      total += (kWorstGrowth - GrowthOfContents(*field)) * size;
    } else {
      break;
    }
  }
  return total;
}

absl::Status ParseError(const Pieces& message, const Descriptor& type) {
  return absl::InvalidArgumentError(
      absl::StrCat("the request's ", SizeOf(message), " bytes do not parse as ", type.full_name()));
}

}  // namespace

int64_t SizeOf(const Pieces& pieces) {
  int64_t size = 0;
  for (kernels::Bytes piece : pieces) size += std::ssize(piece);
  return size;
}

absl::StatusOr<SplitMessage> Split(const Pieces& message, const Descriptor& type, int data_field) {
  const uint32_t data_tag = Format::MakeTag(data_field, Format::WIRETYPE_LENGTH_DELIMITED);
  const int64_t total = SizeOf(message);
  PieceStream stream(message);
  CodedInputStream in(&stream);
  // Where a field occurs twice, Protobuf keeps the last.
  int field_begin = 0;
  int data_size = 0;
  int field_end = 0;
  while (in.CurrentPosition() < total) {
    const int position = in.CurrentPosition();
    const uint32_t tag = in.ReadTag();
    if (tag != data_tag) {
      if (!Format::SkipField(&in, tag)) return ParseError(message, type);
      continue;
    }
    if (!in.ReadVarintSizeAsInt(&data_size) || !in.Skip(data_size)) {
      return ParseError(message, type);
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

int64_t ParsedSize(const Pieces& message, const Descriptor& type) {
  const int64_t size = SizeOf(message);
  if (size <= kKiB) return kWorstGrowth * size;
  PieceStream stream(message);
  CodedInputStream in(&stream);
  return kWorstGrowth * size - Savings(in, type);
}

absl::Status Parse(const Pieces& message, google::protobuf::Message& result) {
  PieceStream stream(message);
  return result.ParseFromZeroCopyStream(&stream) ? absl::OkStatus()
                                                 : ParseError(message, *result.GetDescriptor());
}

Reply Serialize(const google::protobuf::Message& message) {
  return {.head = message.SerializeAsString()};
}

Reply Serialize(const google::protobuf::Message& message, int data_field,
                std::unique_ptr<std::byte[]> data, size_t data_size) {
  Reply reply{message.SerializeAsString(), std::move(data), data_size};
  uint8_t prefix[16];
  uint8_t* end = Format::WriteTagToArray(data_field, Format::WIRETYPE_LENGTH_DELIMITED, prefix);
  end = CodedOutputStream::WriteVarint64ToArray(data_size, end);
  reply.head.append(prefix, end);
  return reply;
}

}  // namespace quantwire::server
