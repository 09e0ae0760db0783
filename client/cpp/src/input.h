// A tensor to read, in one form whether it came from memory or from the caller's sources.

#pragma once

#include <array>
#include <span>

#include "client/cpp/src/call.h"
#include "client/cpp/src/encodings.h"
#include "quantwire/client.h"
#include "quantwire/stream.h"

namespace quantwire::internal {

// Bytes that belong to the caller of the client.
class Feed {
 public:
  Feed() = default;
  explicit Feed(Bytes memory) : memory_(memory) {}
  explicit Feed(const Source& source) : source_(&source) {}

  int64_t size() const { return source_ ? source_->size : std::ssize(memory_); }
  // Empty for a source.
  Bytes memory() const { return memory_; }
  bool once() const { return source_ != nullptr && source_->once; }

  absl::Status Read(int64_t offset, MutableBytes into, Call& call) const;

 private:
  Bytes memory_;
  const Source* source_ = nullptr;
};

// The elements of a shape, or NaN for one that the kernels will refuse. Doubles count any real
// tensor exactly, and cannot overflow on a shape that is nonsense.
double ElementsOf(std::span<const int64_t> shape);

// An encoding, with its arrays apart from the rest.
struct Side {
  explicit Side(const Encoding& encoding, const ParameterStreams<Source>* streams = nullptr);

  Encoding outline;
  std::array<Feed, kArrayNames.size()> arrays;
};

// Refers to its arguments.
struct Input {
  Input(const Tensor& tensor, const Shape& begin, const Shape& size,
        const Normalization& normalization);
  Input(const TensorSource& tensor, const Shape& begin, const Shape& size,
        const Normalization& normalization);

  double Count() const { return ElementsOf(shape); }
  bool sliced() const { return !begin.empty() || !size.empty(); }
  bool normalized() const { return normalization != Normalization{}; }
  // The fraction of the slice that lies among the first `elements`.
  double SliceFraction(double elements) const;

  const Shape& shape;
  const Shape& begin;
  const Shape& size;
  const Normalization& normalization;
  Side source;
  Feed data;
};

}  // namespace quantwire::internal
