#include "client/files/gguf.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/files/mistaken.h"
#include "client/files/sources.h"
#include "client/files/stored_tensor.h"

namespace quantwire::files {
namespace {

constexpr char kGgufMagic[] = "GGUF";
constexpr uint32_t kGgufVersion = 3;
constexpr char kAlignmentKey[] = "general.alignment";
constexpr int64_t kDefaultAlignment = 32;

// A million tokens with as many merges take about 50 MB.
constexpr int64_t kMaxGgufHeader = 512 << 20;
constexpr uint64_t kMaxGgufTensors = 100'000;
constexpr uint64_t kMaxGgufName = 256;
constexpr uint32_t kMaxGgufRank = 4;
constexpr int64_t kMaxAlignment = 1 << 30;
constexpr int64_t kMaxParts = 65'535;
// So that no size in bytes overflows.
constexpr uint64_t kMaxGgufElements = uint64_t{1} << 56;

template <class... Words>
absl::Status InvalidGguf(const std::string& label, const Words&... cause) {
  return absl::InvalidArgumentError(absl::StrCat(label, " ", cause...));
}

int64_t AlignmentOf(const GgufMetadata& metadata) {
  return metadata.Integer(kAlignmentKey).value_or(kDefaultAlignment);
}

int64_t Aligned(int64_t size, int64_t alignment) { return (size + alignment - 1) & -alignment; }

absl::Status CheckGgufVersion(uint32_t version, const std::string& path) {
  if (version == 2 || version == kGgufVersion) return absl::OkStatus();
  if (version != 0 && version % 0x10000 == 0) {
    return InvalidGguf(path, "is big-endian; gguf-convert-endian, of the gguf package, turns it");
  }
  return InvalidGguf(path, "is of GGUF version ", version, ", but only 2 and 3 can be read");
}

// A tensor as the header lists it, with no data yet.
struct ListedTensor {
  GgufTensor tensor;
  // From the start of the data.
  uint64_t offset = 0;
};

absl::StatusOr<Shape> ReadGgufShape(Cursor& cursor, const std::string& label) {
  ASSIGN_OR_RETURN(const uint32_t rank, cursor.Number<uint32_t>());
  if (rank > kMaxGgufRank) {
    return InvalidGguf(label, "claims ", rank, " axes, past the limit of ", kMaxGgufRank);
  }
  Shape shape(rank);
  uint64_t room = kMaxGgufElements;
  for (auto axis = shape.rbegin(); axis != shape.rend(); ++axis) {
    ASSIGN_OR_RETURN(const uint64_t length, cursor.Number<uint64_t>());
    if (length > room)
      return InvalidGguf(label, "claims an absurd shape, with an axis of ", length);
    room /= std::max<uint64_t>(length, 1);
    *axis = static_cast<int64_t>(length);
  }
  return shape;
}

absl::StatusOr<ListedTensor> ReadListedTensor(Cursor& cursor, const std::string& path) {
  ASSIGN_OR_RETURN(const uint64_t length, cursor.Number<uint64_t>());
  if (length > kMaxGgufName) {
    return InvalidGguf(path, "claims a tensor's name of ", length, " bytes, past the limit of ",
                       kMaxGgufName);
  }
  ListedTensor listed;
  GgufTensor& tensor = listed.tensor;
  ASSIGN_OR_RETURN(tensor.name, cursor.Text(length));
  tensor.label = absl::StrCat(path, ": tensor \"", tensor.name, "\"");
  ASSIGN_OR_RETURN(tensor.shape, ReadGgufShape(cursor, tensor.label));
  ASSIGN_OR_RETURN(const uint32_t number, cursor.Number<uint32_t>());
  tensor.type = GgmlTypeNumbered(number);
  if (tensor.type == nullptr) {
    return InvalidGguf(tensor.label, "has the type numbered ", number,
                       ", which is not one of llama.cpp b9222");
  }
  if (tensor.row_length() % tensor.type->block_length != 0) {
    return InvalidGguf(tensor.label, "has rows of ", tensor.row_length(), ", but blocks of ",
                       std::string(tensor.type->name), " hold ", tensor.type->block_length);
  }
  ASSIGN_OR_RETURN(listed.offset, cursor.Number<uint64_t>());
  return listed;
}

// Gives each tensor its data, which starts at `start` in the file.
absl::StatusOr<std::vector<GgufTensor>> Locate(std::vector<ListedTensor> list, int64_t start,
                                               int64_t alignment,
                                               const std::shared_ptr<File>& file) {
  std::ranges::sort(list, {}, &ListedTensor::offset);
  std::vector<GgufTensor> tensors;
  tensors.reserve(list.size());
  std::string last;
  uint64_t end = 0;
  for (auto& [tensor, offset] : list) {
    const int64_t size = tensor.type->BytesOf(ElementCount(tensor.shape));
    if (offset > kMaxGgufElements)
      return InvalidGguf(tensor.label, "has the absurd offset ", offset);
    if (offset % alignment != 0) {
      return InvalidGguf(tensor.label, "has the offset ", offset, ", which is no multiple of the ",
                         "file's alignment, ", alignment);
    }
    const int64_t first = start + static_cast<int64_t>(offset);
    if (size > 0) {
      if (offset < end) return InvalidGguf(tensor.label, "overlaps \"", last, "\"");
      if (first + size > file->size()) {
        return InvalidGguf(file->name(), "is truncated: it has ", file->size(), " bytes, but \"",
                           tensor.name, "\" ends at ", first + size);
      }
      end = offset + size;
      last = tensor.name;
    }
    tensor.data = FileSource(file, first, size);
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

absl::Status CheckNamesDiffer(const std::vector<GgufTensor>& tensors, std::set<std::string>& seen) {
  for (const GgufTensor& tensor : tensors) {
    if (!seen.insert(tensor.name).second) return InvalidGguf(tensor.label, "is there twice");
  }
  return absl::OkStatus();
}

struct GgufLayout {
  // Of each tensor's data.
  std::vector<int64_t> offsets;
  int64_t size = 0;
};

// Passes on the header, in many small pieces and without its padding.
absl::StatusOr<GgufLayout> LayOut(const Gguf& gguf, const Sink& sink) {
  int64_t header_size = 0;
  const Sink counted = [&](Bytes bytes) {
    header_size += std::ssize(bytes);
    return sink(bytes);
  };
  const auto add = [&](const std::string& text) { return counted(std::as_bytes(std::span(text))); };
  RETURN_IF_ERROR(add(kGgufMagic + GgufEncoded(kGgufVersion) +
                      GgufEncoded(uint64_t{gguf.tensors.size()}) +
                      GgufEncoded(gguf.metadata.size())));
  RETURN_IF_ERROR(gguf.metadata.Write(counted));
  const int64_t alignment = AlignmentOf(gguf.metadata);
  GgufLayout layout;
  for (const GgufTensor& tensor : gguf.tensors) {
    const Shape shape = tensor.Trimmed();
    std::string entry = GgufEncoded(tensor.name) + GgufEncoded(static_cast<uint32_t>(shape.size()));
    for (auto axis = shape.rbegin(); axis != shape.rend(); ++axis) entry += GgufEncoded(*axis);
    RETURN_IF_ERROR(add(entry + GgufEncoded(tensor.type->number) + GgufEncoded(layout.size)));
    layout.offsets.push_back(layout.size);
    layout.size += Aligned(tensor.type->BytesOf(ElementCount(shape)), alignment);
  }
  const int64_t start = Aligned(header_size, alignment);
  for (int64_t& offset : layout.offsets) offset += start;
  layout.size += start;
  return layout;
}

}  // namespace

Shape GgufTensor::Trimmed() const {
  if (shape.empty()) return {1};
  return {std::find_if(shape.begin(), shape.end() - 1, [](int64_t n) { return n != 1; }),
          shape.end()};
}

bool StartsLikeGguf(const std::string& start) { return absl::StartsWith(start, kGgufMagic); }

absl::StatusOr<Gguf> ReadGguf(const std::shared_ptr<File>& file) {
  const std::string& path = file->name();
  ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  if (!StartsLikeGguf(start)) return file->Invalid(Mistaken(start).value_or("is not a GGUF file"));

  const Source header = FileSource(file, 0, std::min(file->size(), kMaxGgufHeader));
  Cursor cursor(header, file->size() > kMaxGgufHeader
                            ? InvalidGguf(path, "claims a header past the limit of ",
                                          kMaxGgufHeader >> 20, " MiB")
                            : InvalidGguf(path, "is truncated, or has an absurd count: its header ",
                                          "runs past its ", file->size(), " bytes"));
  RETURN_IF_ERROR(cursor.Skip(sizeof kGgufMagic - 1));
  ASSIGN_OR_RETURN(const uint32_t version, cursor.Number<uint32_t>());
  RETURN_IF_ERROR(CheckGgufVersion(version, path));
  ASSIGN_OR_RETURN(const uint64_t tensor_count, cursor.Number<uint64_t>());
  if (tensor_count > kMaxGgufTensors) {
    return InvalidGguf(path, "claims ", tensor_count, " tensors, past the limit of ",
                       kMaxGgufTensors);
  }
  ASSIGN_OR_RETURN(const uint64_t key_count, cursor.Number<uint64_t>());
  Gguf gguf{.path = path, .size = file->size()};
  ASSIGN_OR_RETURN(gguf.metadata, GgufMetadata::Read(cursor, key_count, header, path));
  const int64_t alignment = AlignmentOf(gguf.metadata);
  if (alignment > kMaxAlignment || alignment < 1 || !std::has_single_bit<uint64_t>(alignment)) {
    return InvalidGguf(path, "has a ", kAlignmentKey, " of ", alignment,
                       ", which is not a power of two up to 2^30");
  }
  std::vector<ListedTensor> list;
  while (list.size() < tensor_count) {
    ASSIGN_OR_RETURN(list.emplace_back(), ReadListedTensor(cursor, path));
  }
  ASSIGN_OR_RETURN(gguf.tensors,
                   Locate(std::move(list), Aligned(cursor.position(), alignment), alignment, file));
  std::set<std::string> names;
  RETURN_IF_ERROR(CheckNamesDiffer(gguf.tensors, names));
  return gguf;
}

std::string GgufPartPath(const std::string& prefix, int64_t index, int64_t count) {
  return absl::StrFormat("%s-%05d-of-%05d.gguf", prefix, index + 1, count);
}

absl::StatusOr<std::vector<Gguf>> ReadGgufParts(const std::shared_ptr<File>& file) {
  const std::string& path = file->name();
  std::vector<Gguf> parts;
  ASSIGN_OR_RETURN(parts.emplace_back(), ReadGguf(file));
  const int64_t count = parts[0].metadata.Integer(kSplitCountKey).value_or(1);
  if (count <= 1) return parts;
  if (count > kMaxParts) {
    return InvalidGguf(path, "claims ", count, " parts, past the limit of ", kMaxParts);
  }
  const std::string ending = GgufPartPath("", 0, count);
  if (parts[0].metadata.Integer(kSplitNumberKey) != 0) {
    return InvalidGguf(path, "is a later part of a split model; name the one that ends in ",
                       ending);
  }
  if (!absl::EndsWith(path, ending)) {
    return InvalidGguf(path, "is the first of ", count, " parts, so its name must end in ", ending);
  }
  std::set<std::string> names;
  RETURN_IF_ERROR(CheckNamesDiffer(parts[0].tensors, names));
  for (int64_t index = 1; index < count; ++index) {
    const std::string next =
        GgufPartPath(path.substr(0, path.size() - ending.size()), index, count);
    ASSIGN_OR_RETURN(const auto next_file, File::Open(next));
    ASSIGN_OR_RETURN(Gguf part, ReadGguf(next_file));
    if (part.metadata.Integer(kSplitNumberKey) != index) {
      return InvalidGguf(next, "is not part ", index + 1, " of a model, by its ", kSplitNumberKey);
    }
    RETURN_IF_ERROR(CheckNamesDiffer(part.tensors, names));
    if (names.size() > kMaxGgufTensors) {
      return InvalidGguf(path, "and its other parts pass the limit of ", kMaxGgufTensors,
                         " tensors");
    }
    parts.push_back(std::move(part));
  }
  const int64_t promised = parts[0].metadata.Integer(kSplitTensorsKey).value_or(0);
  if (promised == std::ssize(names)) return parts;
  return InvalidGguf(path, "promises ", promised, " tensors, but its parts hold ", names.size(),
                     ", so they are not of one model");
}

GgufMetadata WithoutSplitKeys(GgufMetadata metadata) {
  for (const char* key : {kSplitNumberKey, kSplitCountKey, kSplitTensorsKey}) metadata.Remove(key);
  return metadata;
}

absl::StatusOr<int64_t> GgufSize(const Gguf& gguf) {
  ASSIGN_OR_RETURN(const GgufLayout layout, LayOut(gguf, [](Bytes) { return absl::OkStatus(); }));
  return layout.size;
}

absl::StatusOr<std::vector<int64_t>> WriteGgufHeader(const Gguf& gguf, File& output) {
  constexpr size_t kBatch = 1 << 16;
  std::vector<std::byte> held;
  const auto append = [&](Bytes bytes) {
    held.insert(held.end(), bytes.begin(), bytes.end());
    return held.size() < kBatch ? absl::OkStatus() : output.Append(std::exchange(held, {}));
  };
  ASSIGN_OR_RETURN(GgufLayout layout, LayOut(gguf, append));
  RETURN_IF_ERROR(output.Append(held));
  // Padding is never written, and so reads as zeros. This gives the file its whole length.
  constexpr std::byte kZero[1] = {};
  if (layout.size > output.size()) RETURN_IF_ERROR(output.Write(layout.size - 1, kZero));
  return std::move(layout.offsets);
}

}  // namespace quantwire::files
