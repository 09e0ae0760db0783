// A tensor to send, in one form whether it came from memory or from the caller's sources.

#pragma once

#include <array>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>

#include "client/cpp/src/call.h"
#include "client/cpp/src/messages.h"
#include "quantwire/client.h"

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

// The parameter arrays always come in this order. Each value takes four bytes.
inline constexpr std::array kArrayNames = {"scale",  "multiplier", "zero_point",
                                           "offset", "min",        "max"};
inline constexpr int64_t kValueSize = 4;

// Calls `visit(index, array)` on those of an Encoding or a ParameterStreams.
template <class Struct, class Visit>
void ForEachArray(Struct& arrays, const Visit& visit) {
  visit(0, arrays.scale);
  visit(1, arrays.multiplier);
  visit(2, arrays.zero_point);
  visit(3, arrays.offset);
  visit(4, arrays.min);
  visit(5, arrays.max);
}

// The same for a v1::Encoding or a v1::Parameters.
template <class Message, class Visit>
void ForEachField(Message& message, const Visit& visit) {
  visit(0, *message.mutable_scale());
  visit(1, *message.mutable_multiplier());
  visit(2, *message.mutable_zero_point());
  visit(3, *message.mutable_offset());
  visit(4, *message.mutable_min());
  visit(5, *message.mutable_max());
}

// Calls `visit(array, its_like)` on those of two Encodings.
template <class Visit>
void ForEachPair(Encoding& a, const Encoding& b, const Visit& visit) {
  ForEachArray(a, [&](int index, auto& array) {
    ForEachArray(b, [&](int at, const auto& like) {
      if constexpr (std::is_same_v<decltype(std::as_const(array)), decltype(like)>) {
        if (at == index) visit(array, like);
      }
    });
  });
}

// The elements of a shape, or NaN for one that the server will refuse. Doubles count any real
// tensor exactly, and cannot overflow on a shape that is nonsense.
double ElementsOf(std::span<const int64_t> shape);

// An encoding, with its arrays apart from the rest.
struct Side {
  Side() = default;
  explicit Side(const Encoding& encoding, const ParameterStreams<Source>* streams = nullptr);

  v1::Encoding outline;
  std::array<Feed, kArrayNames.size()> arrays;
};

// Refers to its arguments.
struct Input {
  Input(const Tensor& tensor, const Shape& begin, const Shape& size);
  Input(const TensorSource& tensor, const Shape& begin, const Shape& size);

  double Count() const { return ElementsOf(shape); }
  // The fraction of the slice that lies among the first `elements`.
  double SliceFraction(double elements) const;

  const Shape& shape;
  const Shape& begin;
  const Shape& size;
  Side source;
  Feed data;
};

}  // namespace quantwire::internal
