#include "client/files/gguf_tensors.h"

#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/files/finite.h"

namespace quantwire::files {
namespace {

constexpr char kLackedTypePrefix[] = "ggml:";

// The values of general.file_type for a file that is mostly of one type.
constexpr std::pair<std::string_view, uint32_t> kFileTypes[] = {
    {"f32", 0},   {"f16", 1},   {"q4_0", 2},  {"q4_1", 3},    {"q8_0", 7},
    {"q5_0", 8},  {"q5_1", 9},  {"q2_k", 10}, {"q3_k", 11},   {"q4_k", 14},
    {"q5_k", 16}, {"q6_k", 18}, {"bf16", 32}, {"iq4_nl", 25}, {"iq4_xs", 30},
};

class GgufWriter final : public Writer {
 public:
  GgufWriter(std::vector<GgufTensor> tensors, std::vector<int64_t> offsets, File& file, bool finite)
      : tensors_(std::move(tensors)), offsets_(std::move(offsets)), file_(file), finite_(finite) {}

  absl::StatusOr<Slot> Open(const Step& step) override {
    const GgufTensor& tensor = tensors_[next_];
    const int64_t start = offsets_[next_++];
    const Source written{.read = [this, start](int64_t offset, MutableBytes into) {
      return file_.Read(start + offset, into);
    }};
    // A runner says which tensor a conversion's error is about.
    const absl::Status overflow =
        finite_ && step.target != nullptr
            ? absl::InvalidArgumentError(
                  absl::StrCat("it has values too large for ", std::string(tensor.type->name)))
            : absl::OkStatus();
    return Slot{.write_at = [=, this, type = tensor.type](int64_t offset, Bytes bytes) {
      if (!overflow.ok()) RETURN_IF_ERROR(CheckFinite(*type, written, offset, bytes, overflow));
      return file_.Write(start + offset, bytes);
    }};
  }

  bool concurrent() const override { return true; }

 private:
  std::vector<GgufTensor> tensors_;
  std::vector<int64_t> offsets_;
  File& file_;
  bool finite_;
  size_t next_ = 0;
};

absl::StatusOr<TensorFile> ReadGgufTensors(const std::shared_ptr<File>& file, const ReadOptions&) {
  ASSIGN_OR_RETURN(const std::vector<Gguf> parts, ReadGgufParts(file));
  TensorFile all{.container = &kGguf, .path = file->name()};
  for (const Gguf& part : parts) {
    for (const GgufTensor& tensor : part.tensors) all.tensors.push_back(StoredTensorOf(tensor));
  }
  return all;
}

// Says which type most of the matrices' values now have.
void SetFileType(Gguf& gguf) {
  std::map<std::string_view, double> values;
  for (const GgufTensor& tensor : gguf.tensors) {
    if (tensor.shape.size() > 1) values[tensor.type->name] += ElementCount(tensor.shape);
  }
  const auto most = std::ranges::max_element(values, {}, [](const auto& v) { return v.second; });
  for (const auto& [name, number] : kFileTypes) {
    if (most != values.end() && name == most->first) gguf.metadata.Set(kFileTypeKey, number);
  }
}

absl::StatusOr<std::unique_ptr<Writer>> WriteGgufTensors(const WriteRequest& request) {
  if (request.input.container != &kGguf) {
    return absl::InvalidArgumentError(
        absl::StrCat("a GGUF file needs a model's keys, which ", request.input.path.string(),
                     " lacks; llama.cpp's convert_hf_to_gguf.py makes one from a model's folder"));
  }
  ASSIGN_OR_RETURN(const auto input, File::Open(request.input.path));
  ASSIGN_OR_RETURN(const std::vector<Gguf> parts, ReadGgufParts(input));
  for (const Gguf& part : parts) {
    if (std::error_code error; std::filesystem::equivalent(part.path, request.file.name(), error)) {
      return request.file.Invalid("is an input too; write elsewhere");
    }
  }
  ASSIGN_OR_RETURN(Gguf gguf, GgufFor(WithoutSplitKeys(parts[0].metadata), request.plan));
  SetFileType(gguf);
  // The format requires this key of a file that has quantized tensors.
  if (std::ranges::any_of(gguf.tensors, [](const GgufTensor& t) { return t.type->quantized(); })) {
    gguf.metadata.Set(kQuantizationVersionKey, kQuantizationVersion);
  }
  const auto narrows_a_vector = [](const Step& step) {
    return step.target != nullptr && step.target->encoding.dtype != "float32" &&
           step.tensor.array.dtype == "float32" && step.tensor.array.shape.size() == 1;
  };
  if (std::ranges::any_of(request.plan, narrows_a_vector)) {
    request.warnings.emplace_back(
        "llama.cpp needs norms and biases in float32, so it may not run this file; `quantize "
        "--scheme` leaves them alone");
  }
  return WriteGguf(gguf, request.file, /*finite=*/false);
}

}  // namespace

const Container kGguf = {".gguf", /*one_tensor=*/false, StartsLikeGguf, ReadGgufTensors,
                         WriteGgufTensors};

StoredTensor StoredTensorOf(const GgufTensor& tensor) {
  const GgmlType& type = *tensor.type;
  const std::string dtype =
      type.dtype.empty() ? kLackedTypePrefix + std::string(type.name) : std::string(type.dtype);
  StoredTensor stored{tensor.label, {tensor.name, dtype, tensor.shape, tensor.data}};
  if (type.quantized()) stored.description = {.encoding = {.dtype = dtype}, .shape = tensor.shape};
  return stored;
}

absl::Status CheckReadable(const StoredTensor& tensor) {
  absl::string_view name = tensor.array.dtype;
  if (!absl::ConsumePrefix(&name, kLackedTypePrefix)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(tensor.label, " has ggml's type ", name,
                                                 ", which quantwire cannot read; --skip it"));
}

absl::StatusOr<Gguf> GgufFor(GgufMetadata metadata, const Plan& plan) {
  Gguf gguf{.metadata = std::move(metadata)};
  for (const Step& step : plan) {
    const StoredArray& array = step.tensor.array;
    const std::string dtype(step.target != nullptr
                                ? step.target->encoding.dtype
                                : absl::StripPrefix(array.dtype, kLackedTypePrefix));
    const GgufTensor& tensor = gguf.tensors.emplace_back(
        GgufTensor{.name = array.name, .type = GgmlTypeNamed(dtype), .shape = array.shape});
    if (tensor.type == nullptr || (step.target != nullptr && !tensor.type->convertible())) {
      return absl::InvalidArgumentError("a GGUF file has no type with the layout of " + dtype);
    }
    if (tensor.row_length() % tensor.type->block_length != 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          step.tensor.label, " has rows of ", tensor.row_length(), ", but blocks of ", dtype,
          " hold ", tensor.type->block_length, "; --skip it, or use a --scheme"));
    }
  }
  return gguf;
}

absl::StatusOr<std::unique_ptr<Writer>> WriteGguf(const Gguf& gguf, File& file, bool finite) {
  ASSIGN_OR_RETURN(std::vector<int64_t> offsets, WriteGgufHeader(gguf, file));
  return std::make_unique<GgufWriter>(gguf.tensors, std::move(offsets), file, finite);
}

}  // namespace quantwire::files
