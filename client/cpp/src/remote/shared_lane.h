// One attempt's use of shared memory. An input or an output that lies in a region is named where it
// is. Any other goes through a ring of slots, so that the client fills one and empties another
// while the server converts a third.

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/cpp/src/input.h"
#include "client/cpp/src/remote/replica.h"
#include "quantwire/v1/quantizer.pb.h"

namespace quantwire::internal {

class SharedLane {
 public:
  // The result's side of a conversion.
  struct Output {
    // The caller's buffer, if any.
    MutableBytes memory;
    // Bytes out for each byte in.
    double growth = 1;
  };

  // Null where the stream is to be used.
  static absl::StatusOr<std::unique_ptr<SharedLane>> Open(Lane lane, Replica& replica,
                                                          const Capabilities& capabilities,
                                                          const Feed& input,
                                                          const std::optional<Output>& output,
                                                          const Call& call);

  explicit SharedLane(Replica& replica) : replica_(replica) {}
  SharedLane(const SharedLane&) = delete;
  SharedLane& operator=(const SharedLane&) = delete;
  // Unless the attempt succeeded, takes the output back from the server and drops the ring.
  ~SharedLane();

  // The most input bytes for one request.
  int64_t piece_size() const { return piece_size_; }
  // Whether Stage must wait for a Release.
  bool full() const { return staged_ - released_ >= kSlots; }

  // Puts bytes of the input where the server can read them, and names that place and, if it has
  // changed, the place for their result.
  absl::Status Stage(const Feed& input, int64_t offset, int64_t size, Call& call,
                     v1::SharedSpan& data, std::optional<v1::SharedSpan>& output);
  // The bytes that a reply names.
  absl::StatusOr<Bytes> Resolve(const v1::SharedSpan& span) const;
  void Release() { ++released_; }
  void Succeed() { succeeded_ = true; }

 private:
  static constexpr int64_t kSlots = 4;

  // Bytes in a region, and the token that named it when the attempt began.
  struct Place {
    Place() = default;
    Place(std::shared_ptr<Region> in, Bytes part);

    explicit operator bool() const { return !token.empty(); }
    v1::SharedSpan Span(Bytes part) const;

    std::shared_ptr<Region> region;
    std::string token;
    Bytes bytes;
  };

  MutableBytes Slot(int64_t index) const;

  Replica& replica_;
  Place input_, output_, ring_;
  bool has_output_ = false;
  bool succeeded_ = false;
  int64_t slot_size_ = 0;
  int64_t piece_size_ = 0;
  int64_t staged_ = 0;
  int64_t released_ = 0;
};

}  // namespace quantwire::internal
