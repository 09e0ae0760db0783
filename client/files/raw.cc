#include "client/files/raw.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/files/json_forms.h"
#include "client/files/npy.h"
#include "client/files/pipe.h"
#include "client/files/sources.h"
#include "kernels/formats/format.h"

namespace quantwire::files {
namespace {

namespace fs = std::filesystem;

// The length of an axis that the size of the input decides.
constexpr int64_t kOpenLength = -1;
// Doubles count exactly up to here, and cannot overflow on a shape that is nonsense.
constexpr double kMaxRawSize = 0x1p50;

double RawSize(const kernels::Format& format, const Shape& shape) {
  const auto bytes_of = [&](double elements) {
    return std::ceil(elements / static_cast<double>(format.unit_elements)) *
           static_cast<double>(format.unit_bytes);
  };
  double rows = 1;
  for (size_t i = 1; i < shape.size(); ++i) rows *= static_cast<double>(shape[i - 1]);
  const double width = shape.empty() ? 1 : static_cast<double>(shape.back());
  return format.padded_rows ? rows * bytes_of(width) : bytes_of(rows * width);
}

// "shape [2, 3] of int8 takes 6".
std::string Takes(const kernels::Format& format, const Shape& shape) {
  return absl::StrCat("shape ", Show(shape), " of ", std::string(format.name), " takes ",
                      static_cast<int64_t>(RawSize(format, shape)));
}

// Gives an open axis the length that fills `size` bytes, and checks that the shape does.
absl::Status FitShape(const kernels::Format& format, int64_t size, StoredTensor& tensor) {
  Shape& shape = tensor.array.shape;
  const auto open = std::ranges::find(shape, kOpenLength);
  if (open != shape.end()) {
    // As after a writer that failed.
    if (size == 0) return absl::InvalidArgumentError(tensor.label + " is empty");
    // No type has less than a bit for an element.
    *open =
        *std::ranges::partition_point(std::views::iota(int64_t{1}, 8 * size + 2),
                                      [&](int64_t length) {
                                        *open = length;
                                        return RawSize(format, shape) <= static_cast<double>(size);
                                      }) -
        1;
  }
  if (RawSize(format, shape) == static_cast<double>(size)) return absl::OkStatus();
  std::string takes = Takes(format, shape);
  if (open != shape.end()) {
    ++*open;
    absl::StrAppend(&takes, ", and ", Takes(format, shape));
  }
  return absl::InvalidArgumentError(
      absl::StrCat(tensor.label, " has ", size, " bytes, but ", takes));
}

absl::Status CheckRawShape(const kernels::Format& format, const StoredTensor& tensor) {
  Shape shape = tensor.array.shape;
  const auto invalid = [&](const char* cause) {
    return absl::InvalidArgumentError(
        absl::StrCat(tensor.label, " cannot have shape ", Show(tensor.array.shape), ": ", cause));
  };
  const auto open = std::ranges::find(shape, kOpenLength);
  if (open != shape.end()) *open = 1;
  if (std::ranges::any_of(shape, [](int64_t length) { return length < 0; })) {
    return invalid("one axis may be -1, and no other negative");
  }
  const double size = RawSize(format, shape);
  if (open != shape.end() && size == 0) return invalid("beside a 0, the -1 could be any length");
  return size <= kMaxRawSize ? absl::OkStatus() : invalid("that is too large for any file");
}

fs::path EncodingBeside(const fs::path& path) {
  return path != kStandardStream && IsEncodingFile(EncodingPath(path)) ? EncodingPath(path) : "";
}

// All but the data.
absl::StatusOr<StoredTensor> DescribeRaw(const fs::path& path, const ReadOptions& options) {
  const bool standard = path == kStandardStream;
  StoredTensor tensor{.label = standard ? "standard input" : path.string(),
                      .array = {.name = standard ? "input" : path.stem(), .dtype = options.dtype}};
  std::optional<Shape> shape = options.shape;
  for (const fs::path& json : {options.encoding, EncodingBeside(path)}) {
    if (json.empty()) continue;
    ASSIGN_OR_RETURN(EncodingFile file, LoadForm<EncodingFile>(json));
    if (!shape) shape = file.shape;
    if (tensor.array.dtype.empty()) tensor.array.dtype = file.encoding.dtype;
    // One for another type is left from other bytes.
    if (!tensor.description && file.encoding.dtype == tensor.array.dtype) {
      tensor.description = {.encoding = std::move(file.encoding)};
    }
  }
  const std::string& dtype = tensor.array.dtype;
  if (dtype.empty() || !shape) {
    return absl::InvalidArgumentError(tensor.label + " is raw; " + kHowToReadRaw);
  }
  tensor.array.shape = *std::move(shape);
  // Integers alone say nothing of what they stand for, as in any other file.
  if (!tensor.description && !absl::StrContains(dtype, "int")) {
    tensor.description = {.encoding = {.dtype = dtype}};
  }
  return tensor;
}

class RawWriter final : public Writer {
 public:
  RawWriter(File& codes, File* encoding) : codes_(codes), encoding_(encoding) {}

  absl::StatusOr<Slot> Open(const Step&) override {
    const auto close = [this](const Tensor& result) {
      if (encoding_ == nullptr) return absl::OkStatus();
      return encoding_->Append(EncodingFile{result.encoding, result.shape}.ToJson());
    };
    return Slot{{.data = [this](Bytes bytes) { return codes_.Append(bytes); }}, close};
  }

 private:
  File& codes_;
  File* encoding_;
};

bool ComputesScales(const Target& target) {
  const Encoding& to = target.encoding;
  const kernels::Format* format = kernels::FindFormat(kernels::kScalarLoops, to.dtype);
  return format != nullptr && format->has_parameters() && !target.cast && to.scale.empty() &&
         to.multiplier.empty() && to.min.empty();
}

absl::StatusOr<std::unique_ptr<Writer>> WriteRaw(const WriteRequest& request) {
  const Plan& plan = request.plan;
  if (plan.size() != 1 || plan[0].target == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat("raw output holds one tensor, not ", plan.size(),
                                                   "; choose it with --include"));
  }
  File* encoding = nullptr;
  if (!request.file.is_stream()) {
    ASSIGN_OR_RETURN(encoding, request.outputs.Add(EncodingPath(request.file.name())));
  } else if (ComputesScales(*plan[0].target)) {
    return absl::InvalidArgumentError(
        "standard output has no place for computed scales, which would be lost; give them with "
        "--scale or --encoding, or write a .bin file, which gets them in FILE.json");
  }
  return std::make_unique<RawWriter>(request.file, encoding);
}

}  // namespace

const Container kRaw = {".bin", /*one_tensor=*/true, nullptr, nullptr, WriteRaw};

bool IsRawName(const fs::path& path) {
  return path == kStandardStream || Ending(path) == kRaw.ending || Ending(path) == ".raw";
}

bool IsSaidToBeRaw(const fs::path& path, const ReadOptions& options) {
  if (options.shape || path == kStandardStream) return true;
  return IsRawName(path) && !(options.encoding.empty() && EncodingBeside(path).empty());
}

absl::StatusOr<TensorFile> ReadRaw(const fs::path& path, const ReadOptions& options) {
  ASSIGN_OR_RETURN(StoredTensor tensor, DescribeRaw(path, options));
  StoredArray& array = tensor.array;
  const kernels::Format* format = kernels::FindFormat(kernels::kScalarLoops, array.dtype);
  if (format == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(tensor.label, " has the type \"", array.dtype,
                                                   "\", which --help does not list"));
  }
  RETURN_IF_ERROR(CheckRawShape(*format, tensor));

  std::shared_ptr<File> file;
  if (IsPipe(path)) {
    ASSIGN_OR_RETURN(const auto pipe, Pipe::Open(path, options.stop));
    if (std::ranges::all_of(array.shape, [](int64_t length) { return length > 0; })) {
      const auto size = static_cast<int64_t>(RawSize(*format, array.shape));
      array.data = PipeSource(pipe, size, Takes(*format, array.shape));
      return TensorFile{&kRaw, path, {std::move(tensor)}};
    }
    // Its length has to be known before any of it is converted.
    ASSIGN_OR_RETURN(file, File::Scratch(options.scratch));
    RETURN_IF_ERROR(pipe->Drain([&](Bytes bytes) { return file->Append(bytes); }).status());
    // A -1 would count the header's bytes as values.
    ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
    if (kNpy.starts_like(start)) {
      return absl::InvalidArgumentError(
          tensor.label + " holds a .npy file, but a pipe is read as raw bytes; name the file");
    }
  } else {
    ASSIGN_OR_RETURN(file, File::Open(path));
  }
  RETURN_IF_ERROR(FitShape(*format, file->size(), tensor));
  array.data = FileSource(file, 0, file->size());
  return TensorFile{&kRaw, path, {std::move(tensor)}};
}

}  // namespace quantwire::files
