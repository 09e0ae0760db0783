// Hands a result to the caller as it comes. The same tensor always gives the same bytes, so a later
// attempt skips those that an earlier one delivered, and a sink never has to go back.

#pragma once

#include <array>
#include <optional>

#include "client/cpp/src/encodings.h"
#include "quantwire/client.h"

namespace quantwire::internal {

class Delivery {
 public:
  // Refers to `sink`.
  Delivery(const TensorSink& sink, std::optional<MutableBytes> out, int64_t input_size)
      : sink_(sink), out_(out), input_size_(input_size) {}

  // Begins an attempt, which then makes the calls below in their order.
  absl::Status Begin(ResultHeader header);

  // The rest of the result's memory, where a backend may write before it calls AddData. Nothing if
  // the data goes to a sink.
  std::optional<MutableBytes> room() const;
  absl::Status AddData(Bytes bytes);

  // The next values of each array of an Encoding or the like.
  template <class Arrays>
  absl::Status AddParameters(const Arrays& more) {
    absl::Status status;
    const auto add = [&](int index, const auto& values, const Sink& sink, auto& kept) {
      const Bytes fresh = arrays_[index].Fresh(std::as_bytes(std::span(values)));
      if (fresh.empty() || !status.ok()) return;
      if (sink) {
        status = sink(fresh);
      } else {
        kept.insert(kept.end(), values.end() - std::ssize(fresh) / kValueSize, values.end());
      }
    };
    ForEachArray(add, more, sink_.parameters, header_.encoding);
    return status;
  }

  absl::Status End(Report report);

  // The result, with the arrays that the caller's `target` gave.
  Tensor Take(const Encoding& target) &&;

 private:
  // How far this attempt has come in one stream of bytes, and how far any has.
  struct Progress {
    // The part of the next `bytes` that no attempt has seen.
    Bytes Fresh(Bytes bytes);

    int64_t position = 0;
    int64_t delivered = 0;
  };

  const TensorSink& sink_;
  const std::optional<MutableBytes> out_;
  const int64_t input_size_;
  bool begun_ = false;
  ResultHeader header_;
  Report report_;
  // Where the data goes, unless it has a sink.
  std::optional<Buffer> memory_;
  Progress data_;
  std::array<Progress, kArrayNames.size()> arrays_;
};

}  // namespace quantwire::internal
