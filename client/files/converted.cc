#include "client/files/converted.h"

#include "client/files/rearranged.h"
#include "client/files/sources.h"
#include "common/status_macros.h"

namespace quantwire::files {

absl::StatusOr<StoredTensor> Converted(const StoredTensor& tensor, const std::string& dtype,
                                       const Client& client, const ConvertOptions& options) {
  if (TypeOf(tensor) == dtype) return tensor;
  ASSIGN_OR_RETURN(TensorSource whole, Interpret(tensor));
  StoredTensor result{tensor.label, {tensor.array.name, dtype, whole.shape}};
  const int64_t count = ElementCount(whole.shape);
  if (count == 0) return result;
  // Values with no parameters can be cut anywhere.
  const bool codes = ContentOf(tensor) == Content::kCodes;
  const int64_t width = codes ? whole.shape.back() : 1;
  const int64_t rows = count / width;
  if (Shape& tile = whole.encoding.block_shape; !tile.empty()) tile = {1, tile.back()};
  const auto read = [whole = std::make_shared<const TensorSource>(std::move(whole)), rows, width,
                     codes, dtype, client,
                     options](int64_t first, int64_t length, MutableBytes into) {
    TensorSource part = *whole;
    part.shape = codes ? Shape{length, width} : Shape{length};
    const auto cut = [&](const char*, Source& source) {
      const int64_t row_size = source.size / rows;
      source = PartOf(source, first * row_size, length * row_size);
    };
    cut("", part.data);
    ForEachParameter(cut, part.parameters);
    ConvertOptions own = options;
    own.out = into;
    return client.Convert(part, {.encoding = {.dtype = dtype}, .cast = true}, {}, own).status();
  };
  result.array.data = RowSource(rows, width * (dtype == "float32" ? 4 : 2), read);
  return result;
}

}  // namespace quantwire::files
