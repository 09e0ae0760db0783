#include "client/files/npy.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/files/json_forms.h"
#include "client/files/npy_header.h"
#include "client/files/sources.h"
#include "client/files/transpose.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

namespace fs = std::filesystem;

bool NeedsEncoding(const std::string& dtype) { return !IsNpyType(dtype) || !IsWideFloat(dtype); }

Source SwapBytes(const Source& data, int item_size) {
  switch (item_size) {
    case 2:
      return MapElements<uint16_t>(data, [](uint16_t x) { return __builtin_bswap16(x); });
    case 4:
      return MapElements<uint32_t>(data, [](uint32_t x) { return __builtin_bswap32(x); });
    case 8:
      return MapElements<uint64_t>(data, [](uint64_t x) { return __builtin_bswap64(x); });
    default:
      return data;
  }
}

class NpyWriter final : public Writer {
 public:
  NpyWriter(File& codes, File* encoding) : codes_(codes), encoding_(encoding) {}

  absl::StatusOr<Slot> Open(const Step&) override {
    const auto header = [this](const ResultHeader& result) {
      const StoredArray array = ArrayFor(result, IsNpyType(result.encoding.dtype));
      return codes_.Append(FormatNpyHeader(array.dtype, array.shape));
    };
    const auto close = [this](const Tensor& result) {
      if (encoding_ == nullptr) return absl::OkStatus();
      return encoding_->Append(EncodingFile{result.encoding, result.shape}.ToJson());
    };
    return Slot{{.header = header, .data = [this](Bytes bytes) { return codes_.Append(bytes); }},
                close};
  }

 private:
  File& codes_;
  File* encoding_;
};

absl::StatusOr<TensorFile> ReadNpy(const std::shared_ptr<File>& file, const ReadOptions& options) {
  ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(*file));
  const fs::path path = file->name();
  StoredTensor tensor{.label = path,
                      .array = {.name = path.stem(), .dtype = header.dtype, .shape = header.shape}};
  if (std::error_code ignored;
      NeedsEncoding(header.dtype) && fs::exists(EncodingPath(path), ignored)) {
    ASSIGN_OR_RETURN(tensor.description, LoadForm<EncodingFile>(EncodingPath(path)));
  }

  Source& data = tensor.array.data = FileSource(file, header.offset, header.size);
  // Axes of length 1 make no difference to the order.
  Shape shape = header.shape;
  std::erase(shape, 1);
  if (header.fortran_order && shape.size() > 1 && header.size > 0) {
    ASSIGN_OR_RETURN(const auto rows, File::Scratch(options.scratch));
    RETURN_IF_ERROR(Transpose(*file, header.offset, shape, header.item_size, *rows, options.stop));
    data = FileSource(rows, 0, header.size);
  }
  if (header.big_endian) data = SwapBytes(data, header.item_size);
  return TensorFile{&kNpy, path, {std::move(tensor)}};
}

absl::StatusOr<std::unique_ptr<Writer>> WriteNpy(const WriteRequest& request) {
  const Plan& plan = request.plan;
  if (plan.size() != 1 || plan[0].target == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat("a .npy file holds one tensor, not ",
                                                   plan.size(), "; choose it with --include"));
  }
  File* encoding = nullptr;
  const fs::path beside = EncodingPath(request.file.name());
  if (NeedsEncoding(plan[0].target->encoding.dtype)) {
    ASSIGN_OR_RETURN(encoding, request.outputs.Add(beside));
  } else if (IsEncodingFile(beside) && !request.outputs.Retire(beside).ok()) {
    request.warnings.push_back(absl::StrCat(beside.string(), " does not describe ",
                                            request.file.name(), ", which now holds plain floats"));
  }
  return std::make_unique<NpyWriter>(request.file, encoding);
}

}  // namespace

const Container kNpy = {".npy", /*one_tensor=*/true, StartsLikeNpy, ReadNpy, WriteNpy};

fs::path EncodingPath(const fs::path& npy) { return fs::path(npy) += ".json"; }

// Every client writes the format first.
bool IsEncodingFile(const fs::path& path) {
  const auto file = File::Open(path);
  if (!file.ok()) return false;
  const auto start = (*file)->ReadText(0, std::min<int64_t>((*file)->size(), 1 << 16));
  return start.ok() && absl::StrContains(*start, R"("quantwire-encoding")");
}

}  // namespace quantwire::files
