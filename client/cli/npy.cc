#include "client/cli/npy.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/transpose.h"
#include "client/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxEncodingSize = int64_t{4} << 30;

// Reads whole elements, so that a read may begin and end anywhere.
absl::Status ReadSwapped(const File& file, int64_t start, int item_size, int64_t offset,
                         MutableBytes into) {
  while (!into.empty()) {
    const int64_t skip = offset % item_size;
    int64_t size = skip == 0 ? std::ssize(into) / item_size * item_size : 0;
    std::byte one[8];
    const MutableBytes items = size > 0 ? into.first(size) : MutableBytes(one, item_size);
    RETURN_IF_ERROR(file.Read(start + offset - skip, items));
    for (auto item = items.begin(); item != items.end(); item += item_size) {
      std::reverse(item, item + item_size);
    }
    if (size == 0) {
      size = std::min(item_size - skip, std::ssize(into));
      std::copy_n(one + skip, size, into.begin());
    }
    offset += size;
    into = into.subspan(size);
  }
  return absl::OkStatus();
}

// Codes of a type that numpy lacks are stored as unsigned integers: one to an element where an
// element takes one or two bytes, and flat bytes otherwise.
std::string FormatHeader(const ResultHeader& result) {
  if (IsNpyType(result.encoding.dtype)) return FormatNpyHeader(result.encoding.dtype, result.shape);
  const uint64_t count =
      std::accumulate(result.shape.begin(), result.shape.end(), uint64_t{1}, std::multiplies());
  const auto bytes = static_cast<uint64_t>(result.byte_count);
  if (bytes == count) return FormatNpyHeader("uint8", result.shape);
  if (bytes == 2 * count) return FormatNpyHeader("uint16", result.shape);
  return FormatNpyHeader("uint8", {result.byte_count});
}

}  // namespace

fs::path EncodingPath(const fs::path& npy) { return fs::path(npy) += ".json"; }

absl::StatusOr<EncodingFile> LoadEncoding(const fs::path& path) {
  ASSIGN_OR_RETURN(const auto file, File::Open(path));
  if (file->size() > kMaxEncodingSize)
    return file->Invalid("passes the 4 GiB limit of an encoding");
  ASSIGN_OR_RETURN(const std::string text, file->ReadText(0, file->size()));
  absl::StatusOr<EncodingFile> parsed = EncodingFile::FromJson(text);
  if (parsed.ok()) return parsed;
  return absl::InvalidArgumentError(absl::StrCat(file->name(), ": ", parsed.status().message()));
}

bool IsPlainFloat(const std::string& dtype) {
  return IsNpyType(dtype) && absl::StartsWith(dtype, "float");
}

absl::StatusOr<NpyReader> NpyReader::Open(const fs::path& path) {
  NpyReader reader;
  ASSIGN_OR_RETURN(reader.file_, File::Open(path));
  ASSIGN_OR_RETURN(reader.header_, ReadNpyHeader(*reader.file_));
  return reader;
}

absl::StatusOr<TensorSource> NpyReader::Describe(std::optional<EncodingFile> description) const {
  const std::string& stored = header_.dtype;
  if (!description) {
    if (!stored.empty()) return TensorSource{.shape = header_.shape, .encoding = {.dtype = stored}};
    return file_->Invalid(
        absl::StrCat("holds raw ", header_.item_size,
                     "-byte elements, as numpy saves bfloat16 and float8; name their type with "
                     "--from"));
  }
  const std::string& dtype = description->encoding.dtype;
  const bool native = IsNpyType(dtype);
  if (!stored.empty() && (native ? stored != dtype : !absl::StartsWith(stored, "uint"))) {
    return file_->Invalid(absl::StrCat("holds ", stored, ", but its encoding is for ", dtype));
  }
  Shape shape = description->shape.value_or(header_.shape);
  // Only packed codes, which are stored flat, have a shape other than their file's.
  if (shape != header_.shape && (native || header_.shape.size() != 1)) {
    return file_->Invalid(absl::StrCat("has shape [", absl::StrJoin(header_.shape, ", "),
                                       "], but its encoding has \"shape\": [",
                                       absl::StrJoin(shape, ", "), "]"));
  }
  return TensorSource{.shape = std::move(shape), .encoding = std::move(description->encoding)};
}

absl::StatusOr<Source> NpyReader::Data(const fs::path& scratch, const std::stop_token& stop) const {
  std::shared_ptr<File> file = file_;
  int64_t start = header_.offset;
  // Axes of length 1 make no difference to the order.
  Shape shape = header_.shape;
  std::erase(shape, 1);
  if (header_.fortran_order && shape.size() > 1 && header_.size > 0) {
    ASSIGN_OR_RETURN(file, File::Scratch(scratch));
    RETURN_IF_ERROR(Transpose(*file_, start, shape, header_.item_size, *file, stop));
    start = 0;
  }
  const int swap = header_.big_endian ? header_.item_size : 0;
  return Source{.size = header_.size, .read = [file, start, swap](int64_t at, MutableBytes into) {
                  return swap > 1 ? ReadSwapped(*file, start, swap, at, into)
                                  : file->Read(start + at, into);
                }};
}

absl::StatusOr<NpyWriter> NpyWriter::Create(Outputs& outputs, const fs::path& path,
                                            const std::string& dtype) {
  NpyWriter writer;
  ASSIGN_OR_RETURN(writer.codes_, outputs.Add(path));
  if (!IsPlainFloat(dtype)) {
    ASSIGN_OR_RETURN(writer.encoding_, outputs.Add(EncodingPath(path)));
  }
  return writer;
}

TensorSink NpyWriter::sink() const {
  File* file = codes_;
  return {.header = [file](const ResultHeader& h) { return file->Append(FormatHeader(h)); },
          .data = [file](Bytes bytes) { return file->Append(bytes); }};
}

absl::Status NpyWriter::Finish(const Tensor& result) const {
  if (encoding_ == nullptr) return absl::OkStatus();
  return encoding_->Append(EncodingFile{result.encoding, result.shape}.ToJson());
}

}  // namespace quantwire::cli
