#include "client/models/layout.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "client/cpp/src/scale_types.h"
#include "client/files/parameter_arrays.h"
#include "client/files/rearranged.h"
#include "client/files/sources.h"
#include "common/status_macros.h"

namespace quantwire::models {
namespace {

using files::StoredArray;

constexpr int kWordBits = 32;

int64_t Tiles(int64_t length, int64_t tile) { return tile == 0 ? 1 : (length + tile - 1) / tile; }

// Adds 128 to each int8.
Sink Unsigned(Sink sink) {
  return [sink = std::move(sink)](Bytes bytes) {
    std::vector<uint64_t> words(1 << 15);
    for (size_t size = 0; !bytes.empty(); bytes = bytes.subspan(size)) {
      size = std::min(bytes.size(), words.size() * sizeof words[0]);
      std::memcpy(words.data(), bytes.data(), size);
      for (uint64_t& word : words) word ^= 0x8080808080808080;
      RETURN_IF_ERROR(sink(std::as_bytes(std::span(words)).first(size)));
    }
    return absl::OkStatus();
  };
}

// A word holds the zero points of one group in as many rows as fit, the first in its lowest bits.
Sink PackingZeroPoints(Sink sink, int64_t rows, int64_t groups, int bits) {
  return [=, sink = std::move(sink), held = std::vector<std::byte>()](Bytes bytes) mutable {
    held.insert(held.end(), bytes.begin(), bytes.end());
    std::vector<uint32_t> words;
    const std::byte* next = held.data();
    for (int64_t band = 0; (band = std::min<int64_t>(rows, kWordBits / bits)) > 0; rows -= band) {
      if (held.data() + held.size() - next < band * groups * files::kParameterSize) break;
      words.resize(words.size() + groups);
      for (int64_t row = 0; row < band; ++row) {
        for (uint32_t& word : std::span(words).last(groups)) {
          uint32_t zero_point = 0;
          std::memcpy(&zero_point, next, sizeof zero_point);
          word |= zero_point << row * bits;
          next += sizeof zero_point;
        }
      }
    }
    held.erase(held.begin(), held.begin() + (next - held.data()));
    return sink(std::as_bytes(std::span(words)));
  };
}

// `rows` rows of `groups` values of 4 bytes. Each is `map(value, row)` of the values in the row
// `origin(row)` of `stored`, which never falls.
template <class Origin, class Map>
Source ForEachRow(Source stored, int64_t rows, int64_t groups, Origin origin, Map map) {
  const int64_t row_size = groups * files::kParameterSize;
  const auto read = [=, stored = std::move(stored)](int64_t first, int64_t count,
                                                    MutableBytes into) {
    const int64_t start = origin(first);
    std::vector<uint32_t> from((origin(first + count - 1) + 1 - start) * groups);
    RETURN_IF_ERROR(stored.read(start * row_size, std::as_writable_bytes(std::span(from))));
    std::byte* next = into.data();
    for (int64_t row = first; row < first + count; ++row) {
      for (const uint32_t word : std::span(from).subspan((origin(row) - start) * groups, groups)) {
        const uint32_t value = map(word, row);
        std::memcpy(next, &value, sizeof value);
        next += sizeof value;
      }
    }
    return absl::OkStatus();
  };
  return files::RowSource(rows, row_size, read);
}

// The scales as float32.
Source ReadScales(const StoredArray& array) {
  // The service refuses a scale of 0, which other programs give a group of zeros.
  const auto nonzero = [](float x) {
    return x == 0 ? std::numeric_limits<float>::denorm_min() : x;
  };
  if (array.dtype == "float32") return files::MapElements<float>(array.data, nonzero);
  const internal::ScaleType& type =
      *internal::FindScaleType(array.dtype == "uint8" ? "float8_e8m0fnu" : array.dtype);
  if (type.size == 2) {
    return files::MapElements<uint16_t>(
        array.data, [&type, nonzero](uint16_t x) { return nonzero(type.widen(x)); });
  }
  auto values = std::make_shared<std::array<float, 256>>();
  for (uint32_t code = 0; code < values->size(); ++code) (*values)[code] = type.widen(code);
  return files::MapElements<uint8_t>(array.data, [values](uint8_t x) { return (*values)[x]; });
}

}  // namespace

const Codes* Codes::Find(const std::string& format, const std::string& type, int64_t bits) {
  for (const Codes* codes : {&kFloat8Codes, &kInt8Codes, &kPacked4Codes, &kPacked8Codes,
                             &kNvfp4Codes, &kMxfp4Codes, &kMxfp8Codes}) {
    const bool naive = format == "naive-quantized" && !codes->in_words() && codes->group == 0;
    if ((naive || format == codes->format) && type == codes->type && bits == codes->bits) {
      return codes;
    }
  }
  return nullptr;
}

std::string Layout::CodesEnding() const {
  return codes->in_words() || codes->bits < 8 ? "_packed" : "";
}

LayerArrays Layout::ArraysFor(const TensorInfo& weight) const {
  const int64_t rows = weight.shape.end()[-2];
  const int64_t columns = weight.shape.back();
  LayerArrays arrays;
  const auto add = [&](const std::string& ending, const std::string& dtype, const Shape& shape) {
    arrays[ending] = {weight.name + ending, dtype, shape};
  };
  const auto each = [&](int64_t down, int64_t across) {
    Shape shape = weight.shape;
    shape.end()[-2] = down;
    shape.back() = across;
    return shape;
  };
  add(CodesEnding(), codes->stored,
      each(rows, Tiles(columns, (codes->in_words() ? kWordBits : 8) / codes->bits)));
  add("_scale", codes->scale != nullptr ? codes->scale : weight.dtype,
      height == 0 ? Shape{1} : each(Tiles(rows, height), Tiles(columns, width)));
  if (codes->in_words()) add("_shape", "int64", {2});
  if (codes->has_tensor_scale()) add("_global_scale", "float32", {1});
  if (!symmetric) {
    add("_zero_point", "int32", each(Tiles(rows, kWordBits / codes->bits), Tiles(columns, width)));
  }
  return arrays;
}

files::Step Layout::Quantizing(const files::StoredTensor& weight, float tensor_scale) const {
  const std::string& dtype = weight.array.dtype;
  const Shape& shape = weight.array.shape;
  Encoding encoding{.dtype = codes->dtype, .profile = "compressed-tensors"};
  if (codes->group == 0) {
    encoding.block_shape = {height, width};
    encoding.symmetric = symmetric;
    encoding.scale_dtype = dtype;
  }
  LayerArrays arrays = ArraysFor({weight.array.name, dtype, shape});
  if (codes->in_words())
    arrays["_shape"].data = files::ConstantSource(std::as_bytes(std::span(shape)));
  if (codes->has_tensor_scale()) {
    encoding.tensor_scale = {tensor_scale};
    arrays["_global_scale"].data =
        files::ConstantSource(std::as_bytes(std::span(&tensor_scale, 1)));
  }
  files::Step step{.tensor = weight, .target = std::make_shared<Target>(Target{encoding})};
  // The codes and the scales come first.
  for (const std::string& ending : {CodesEnding(), std::string("_scale")}) {
    step.arrays.push_back(std::move(arrays.extract(ending).mapped()));
  }
  for (auto& [ending, array] : arrays) step.arrays.push_back(std::move(array));

  const std::string& stored = step.arrays[1].dtype;
  step.connect = [layout = *this, shape,
                  scale_dtype =
                      stored == "uint8" ? "float8_e8m0fnu" : stored](std::span<const Sink> sinks) {
    TensorSink sink{.data = layout.codes == &kPacked8Codes ? Unsigned(sinks[0]) : sinks[0]};
    sink.parameters.scale = files::WriteParameters("scale", {.scale_dtype = scale_dtype}, sinks[1]);
    if (!layout.symmetric) {
      sink.parameters.zero_point =
          PackingZeroPoints(sinks[2], shape[0], Tiles(shape[1], layout.width), layout.codes->bits);
    }
    return sink;
  };
  return step;
}

absl::StatusOr<files::StoredTensor> Layout::Read(const TensorInfo& weight,
                                                 const LayerArrays& arrays) const {
  Encoding encoding{.dtype = codes == &kPacked8Codes ? "uint8" : codes->dtype};
  if (codes->group == 0) {
    encoding.block_shape.assign(weight.shape.size(), 1);
    encoding.block_shape.back() = width;
  }
  if (codes->in_words() && symmetric) encoding.zero_point = {1 << (codes->bits - 1)};
  if (codes->has_tensor_scale()) {
    encoding.tensor_scale.resize(1);
    RETURN_IF_ERROR(arrays.at("_global_scale")
                        .data.read(0, std::as_writable_bytes(std::span(encoding.tensor_scale))));
  }
  files::StoredTensor tensor{weight.label,
                             {weight.name, "", weight.shape, arrays.at(CodesEnding()).data},
                             EncodingFile{std::move(encoding)}};

  const int64_t all_rows = files::ElementCount(weight.shape) / weight.shape.back();
  const int64_t groups = Tiles(weight.shape.back(), width);
  const auto in_bands = [rows = weight.shape.end()[-2]](int64_t band) {
    return [=](int64_t row) {
      return band == 0 ? 0 : row / rows * Tiles(rows, band) + row % rows / band;
    };
  };
  Source scales = ReadScales(arrays.at("_scale"));
  if (height != 1) {
    scales = ForEachRow(scales, all_rows, groups, in_bands(height),
                        [](uint32_t scale, int64_t) { return scale; });
  }
  tensor.parameters["scale"] = {.dtype = "float32", .data = scales};
  if (!symmetric) {
    const auto unpack = [bits = codes->bits](uint32_t word, int64_t row) {
      return word >> (row * bits % kWordBits) & ((1U << bits) - 1);
    };
    tensor.parameters["zero_point"] = {
        .dtype = "int32",
        .data = ForEachRow(arrays.at("_zero_point").data, all_rows, groups,
                           in_bands(kWordBits / codes->bits), unpack)};
  }
  return tensor;
}

}  // namespace quantwire::models
