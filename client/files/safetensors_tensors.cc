#include "client/files/safetensors_tensors.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/files/gguf_tensors.h"
#include "client/files/json.h"
#include "client/files/parameter_arrays.h"
#include "client/files/safetensors.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

constexpr char kEncodingPrefix[] = "quantwire:";

std::string EncodingKey(const std::string& name) { return kEncodingPrefix + name; }

std::string ParameterName(const std::string& name, const std::string& field) {
  return absl::StrCat(name, ":", field);
}

std::string OnOneLine(const EncodingFile& file) { return Dump(Json::parse(file.ToJson())); }

Encoding WithoutParameters(Encoding encoding) {
  ForEachParameter([](const char*, auto& values) { values.clear(); }, encoding);
  return encoding;
}

class QuantizedWriter final : public Writer {
 public:
  QuantizedWriter(File& file, Metadata metadata, const std::stop_token& stop)
      : writer_(file, stop), metadata_(std::move(metadata)) {
    for (const auto& [key, value] : metadata_) writer_.ExpectMetadata(key, value);
  }

  void Expect(const Step& step) {
    const StoredTensor& tensor = step.tensor;
    const std::string& name = tensor.array.name;
    if (step.target == nullptr) {
      writer_.Expect(name, tensor.array.shape);
      for (const auto& [field, array] : tensor.parameters) writer_.Expect(array.name, array.shape);
      if (tensor.description) {
        writer_.ExpectMetadata(EncodingKey(name), OnOneLine(*tensor.description));
      }
      return;
    }
    const Shape& stored = tensor.array.shape;
    const Shape shape = tensor.description ? tensor.description->shape.value_or(stored) : stored;
    writer_.Expect(name, shape);
    const Encoding& target = step.target->encoding;
    if (IsWideFloat(target.dtype)) return;
    // The service computes two arrays at most, and may fill these fields in.
    constexpr char kFilledIn[] =
        R"("axis":-1,"block_size":64,"profile":"sentence-transformers","scale_dtype":"float8_e8m0fnu",)";
    writer_.ExpectMetadata(EncodingKey(name),
                           OnOneLine({WithoutParameters(target), shape}) + kFilledIn);
    int given = 0;
    ForEachParameter([&](const char*, const auto& values) { given += !values.empty(); }, target);
    for (int i = 0; i < std::max(given, 2); ++i) {
      writer_.Expect(ParameterName(name, "zero_point"), shape);
    }
  }

  absl::StatusOr<Slot> Open(const Step& step) override {
    if (step.target == nullptr) return OpenCopy(step.tensor);
    name_ = step.tensor.array.name;
    computed_.clear();
    TensorSink sink;
    sink.header = [this](const ResultHeader& header) -> absl::Status {
      header_ = header;
      const StoredArray array = ArrayFor(header, IsSafetensorsType(header.encoding.dtype));
      ASSIGN_OR_RETURN(codes_, writer_.Add(name_, array.dtype, array.shape));
      return absl::OkStatus();
    };
    sink.data = [this](Bytes bytes) { return codes_(bytes); };
    const auto connect = [this](const char* field, Sink& stream) {
      stream = [this, field](Bytes bytes) { return Receive(field, bytes); };
    };
    ForEachParameter(connect, sink.parameters);
    return Slot{sink, [this](const Tensor& result) { return Close(result); }};
  }

  absl::Status Finish() override { return writer_.Finish(metadata_); }

 private:
  // An array has one value, or one for each group. Its start is held until that is known.
  struct Computed {
    std::vector<std::byte> held;
    Sink sink;
  };

  absl::StatusOr<Slot> OpenCopy(const StoredTensor& tensor) {
    const StoredArray& array = tensor.array;
    // Blocks from a GGUF file are stored as those of a result are.
    const bool flat = tensor.description && tensor.description->shape &&
                      array.dtype == TypeOf(tensor) && !IsSafetensorsType(array.dtype) &&
                      CheckReadable(tensor).ok();
    ASSIGN_OR_RETURN(const Sink sink, flat ? writer_.Add(array.name, "uint8", {array.data.size})
                                           : writer_.Add(array.name, array.dtype, array.shape));
    if (tensor.description) metadata_[EncodingKey(array.name)] = OnOneLine(*tensor.description);
    const auto close = [this, &tensor](const Tensor&) {
      for (const auto& [field, values] : tensor.parameters) RETURN_IF_ERROR(writer_.Copy(values));
      return absl::OkStatus();
    };
    return Slot{{.data = sink}, close};
  }

  absl::Status Close(const Tensor& result) {
    absl::Status status;
    const auto write = [&](const std::string& field, const auto& given) {
      if (const auto found = computed_.find(field); found != computed_.end()) {
        status.Update(Flush(field, found->second, found->second.held.size() / kParameterSize));
      } else if (!given.empty()) {
        // These are as the user gave them, which a narrower type may not hold.
        const absl::StatusOr<Sink> sink =
            AddParameters(field, field == "zero_point" ? "int32" : "float32", std::ssize(given));
        status.Update(sink.ok() ? (*sink)(std::as_bytes(std::span(given))) : sink.status());
      }
    };
    ForEachParameter(write, result.encoding);
    if (!IsWideFloat(result.encoding.dtype)) {
      metadata_[EncodingKey(name_)] = OnOneLine({WithoutParameters(result.encoding), result.shape});
    }
    return status;
  }

  int64_t Groups() const { return ElementCount(header_.parameter_shape); }

  absl::StatusOr<Sink> AddParameters(const std::string& field, const std::string& dtype,
                                     int64_t count) {
    return writer_.Add(ParameterName(name_, field), dtype,
                       count == Groups() ? header_.parameter_shape : Shape());
  }

  absl::Status Receive(const std::string& field, Bytes bytes) {
    // Long enough that where an array lies does not depend on how replies are cut.
    constexpr size_t kMaxHeld = 1 << 20;
    Computed& array = computed_[field];
    array.held.insert(array.held.end(), bytes.begin(), bytes.end());
    if (array.held.size() < kMaxHeld) return absl::OkStatus();
    return Flush(field, array, Groups());
  }

  absl::Status Flush(const std::string& field, Computed& array, int64_t count) {
    if (!array.sink) {
      const Encoding& encoding = header_.encoding;
      ASSIGN_OR_RETURN(Sink sink, AddParameters(field, StoredType(field, encoding).dtype, count));
      array.sink = WriteParameters(field, encoding, std::move(sink));
    }
    RETURN_IF_ERROR(array.sink(array.held));
    array.held.clear();
    return absl::OkStatus();
  }

  SafetensorsWriter writer_;
  Metadata metadata_;
  // Of the tensor being written.
  std::string name_;
  ResultHeader header_;
  Sink codes_;
  std::map<std::string, Computed> computed_;
};

absl::StatusOr<TensorFile> ReadTensors(const std::shared_ptr<File>& input, const ReadOptions&) {
  ASSIGN_OR_RETURN(Safetensors contents, ReadSafetensors(input));
  const std::string& path = input->name();
  TensorFile file{&kSafetensors, path};
  std::map<std::string, size_t> places;
  for (StoredArray& array : contents.arrays) {
    places[array.name] = file.tensors.size();
    std::string label = absl::StrCat("tensor \"", array.name, "\" of ", path);
    file.tensors.push_back({.label = std::move(label), .array = std::move(array)});
  }

  std::set<std::string> parameters;
  for (const auto& [key, value] : contents.metadata) {
    if (!absl::StartsWith(key, kEncodingPrefix)) {
      file.metadata[key] = value;
      continue;
    }
    // Another program may have dropped the tensor and kept the metadata.
    const auto place = places.find(key.substr(sizeof kEncodingPrefix - 1));
    if (place == places.end()) continue;
    StoredTensor& tensor = file.tensors[place->second];
    absl::StatusOr<EncodingFile> description = EncodingFile::FromJson(value);
    if (!description.ok()) return About("the encoding of " + tensor.label, description.status());
    tensor.description = *std::move(description);
    ForEachParameter([&](const char* field) {
      const auto found = places.find(ParameterName(tensor.array.name, field));
      if (found == places.end()) return;
      tensor.parameters[field] = file.tensors[found->second].array;
      parameters.insert(found->first);
    });
  }
  std::erase_if(file.tensors,
                [&](const StoredTensor& tensor) { return parameters.contains(tensor.array.name); });
  return file;
}

absl::StatusOr<std::unique_ptr<Writer>> WriteTensors(const WriteRequest& request) {
  auto writer =
      std::make_unique<QuantizedWriter>(request.file, request.input.metadata, request.stop);
  std::set<std::string> names;
  for (const Step& step : request.plan) names.insert(step.tensor.array.name);
  absl::Status status;
  for (const Step& step : request.plan) {
    writer->Expect(step);
    if (step.target == nullptr || IsWideFloat(step.target->encoding.dtype)) continue;
    ForEachParameter([&](const char* field) {
      const std::string taken = ParameterName(step.tensor.array.name, field);
      if (!names.contains(taken)) return;
      status = absl::InvalidArgumentError(absl::StrCat("\"", taken, "\" would be read as the ",
                                                       field, " of ", step.tensor.label,
                                                       "; rename it, or --skip the other"));
    });
  }
  if (!status.ok()) return status;
  return writer;
}

}  // namespace

const Container kSafetensors = {".safetensors", /*one_tensor=*/false, StartsLikeSafetensors,
                                ReadTensors, WriteTensors};

}  // namespace quantwire::files
