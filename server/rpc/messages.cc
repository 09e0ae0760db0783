#include "server/rpc/messages.h"

#include <google/protobuf/descriptor.h>

#include "absl/strings/str_cat.h"

namespace quantwire::server {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;
using wire::Format;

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

}  // namespace

absl::Status ParseError(const Pieces& message, const Descriptor& type) {
  return absl::InvalidArgumentError(
      absl::StrCat("the request's ", SizeOf(message), " bytes do not parse as ", type.full_name()));
}

int64_t ParsedSize(const Pieces& message, const Descriptor& type) {
  const int64_t size = SizeOf(message);
  if (size <= kKiB) return kWorstGrowth * size;
  wire::PieceStream stream(message);
  CodedInputStream in(&stream);
  return kWorstGrowth * size - Savings(in, type);
}

absl::Status Parse(const Pieces& message, google::protobuf::Message& result) {
  return wire::Parse(message, result) ? absl::OkStatus()
                                      : ParseError(message, *result.GetDescriptor());
}

}  // namespace quantwire::server
