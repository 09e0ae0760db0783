// Sources over files and over other sources.

#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <stop_token>
#include <vector>

#include "client/files/file.h"
#include "common/status_macros.h"
#include "quantwire/stream.h"

namespace quantwire::files {

Source FileSource(std::shared_ptr<File> file, int64_t offset, int64_t size);

// Those bytes of `source`.
Source PartOf(Source source, int64_t offset, int64_t size);

// A source that owns a copy of `bytes`.
Source ConstantSource(Bytes bytes);

// Passes all of `source` to `sink`, in fixed memory.
absl::Status Pour(const Source& source, const Sink& sink, const std::stop_token& stop);

// CANCELLED once `stop` is requested.
absl::Status CheckRunning(const std::stop_token& stop);

// `source` with each element of type From replaced by `map(element)`.
template <class From, class Map>
Source MapElements(const Source& source, const Map& map) {
  using To = decltype(map(From{}));
  constexpr int64_t kFrom = sizeof(From);
  constexpr int64_t kTo = sizeof(To);
  static constexpr int64_t kBatch = 1 << 14;
  const auto read = [source, map](int64_t offset, MutableBytes into) -> absl::Status {
    std::vector<From> from;
    std::vector<To> to;
    // A read may begin and end inside an element.
    while (!into.empty()) {
      const int64_t skip = offset % kTo;
      from.resize(std::min(kBatch, (skip + std::ssize(into) + kTo - 1) / kTo));
      to.resize(from.size());
      RETURN_IF_ERROR(source.read(offset / kTo * kFrom, std::as_writable_bytes(std::span(from))));
      std::ranges::transform(from, to.begin(), map);
      const Bytes bytes = std::as_bytes(std::span(to)).subspan(skip);
      const int64_t size = std::min(std::ssize(bytes), std::ssize(into));
      std::memcpy(into.data(), bytes.data(), size);
      offset += size;
      into = into.subspan(size);
    }
    return absl::OkStatus();
  };
  return {.size = source.size / kFrom * kTo, .read = read};
}

// `source` with its elements of type From as the same numbers of type To.
template <class From, class To>
Source WidenElements(const Source& source) {
  return MapElements<From>(source, [](From value) { return static_cast<To>(value); });
}

}  // namespace quantwire::files
