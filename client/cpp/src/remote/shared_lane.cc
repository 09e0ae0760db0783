#include "client/cpp/src/remote/shared_lane.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

// Below this many bytes in and out, one message is quicker.
constexpr double kSmallTensor = 64 << 10;
constexpr int64_t kSlotSize = 2 << 20;
// A piece is a whole number of these, and its result leaves this much of a slot for the bytes that
// the server carried over from the piece before.
constexpr int64_t kGrain = 4096;

}  // namespace

SharedLane::Place::Place(std::shared_ptr<Region> in, Bytes part)
    : region(std::move(in)), token(region ? region->Token() : ""), bytes(part) {}

v1::SharedSpan SharedLane::Place::Span(Bytes part) const {
  v1::SharedSpan span;
  span.set_token(token);
  span.set_offset(part.data() - region->bytes().data());
  span.set_size(std::ssize(part));
  return span;
}

absl::StatusOr<std::unique_ptr<SharedLane>> SharedLane::Open(Lane lane, Replica& replica,
                                                             const Capabilities& capabilities,
                                                             const Feed& input,
                                                             const std::optional<Output>& output,
                                                             const Call& call) {
  const double growth = output ? output->growth : 0;
  const bool small = static_cast<double>(input.size()) * (1 + growth) < kSmallTensor;
  if (lane == Lane::kStream || (lane == Lane::kAuto && small)) return nullptr;
  const auto unavailable = [lane](const absl::Status& why) {
    using Result = absl::StatusOr<std::unique_ptr<SharedLane>>;
    return lane == Lane::kShared ? Result(why) : Result(nullptr);
  };
  if (const absl::Status offered = replica.CheckSharedLane(capabilities); !offered.ok()) {
    return unavailable(offered);
  }

  auto shared = std::make_unique<SharedLane>(replica);
  shared->has_output_ = output.has_value();
  shared->input_ = Place(replica.FindRegion(input.memory()), input.memory());
  if (output) shared->output_ = Place(replica.FindRegion(output->memory), output->memory);
  shared->piece_size_ = input.size();
  const bool ring_output = output && !shared->output_;
  if (shared->input_ && !ring_output) return shared;

  const int64_t cap = capabilities.limits.max_region_size;
  const int64_t slot = shared->slot_size_ = std::min(kSlotSize, cap / (2 * kSlots));
  if (slot < 2 * kGrain) {
    return unavailable(absl::ResourceExhaustedError(
        absl::StrCat("max_region_size is ", cap, ", too small for a ring")));
  }
  auto ring = replica.TakeRing(2 * kSlots * slot, call);
  if (!ring.ok()) return unavailable(ring.status());
  shared->ring_ = Place(*ring, (*ring)->bytes());
  if (!shared->input_) shared->piece_size_ = slot;
  if (ring_output) {
    const auto fits = static_cast<int64_t>(static_cast<double>(slot - kGrain) / growth);
    shared->piece_size_ =
        std::min(shared->piece_size_, fits < kGrain ? fits : fits / kGrain * kGrain);
  }
  return shared;
}

SharedLane::~SharedLane() {
  if (succeeded_) {
    if (ring_) replica_.ReturnRing(std::move(ring_.region));
  } else if (output_ && staged_ > 0) {
    output_.region->Reclaim();
  }
}

MutableBytes SharedLane::Slot(int64_t index) const {
  return ring_.region->bytes().subspan(index * slot_size_, slot_size_);
}

absl::Status SharedLane::Stage(const Feed& input, int64_t offset, int64_t size, Call& call,
                               v1::SharedSpan& data, std::optional<v1::SharedSpan>& output) {
  const int64_t slot = staged_ % kSlots;
  if (input_) {
    data = input_.Span(input_.bytes.subspan(offset, size));
  } else {
    const MutableBytes into = Slot(slot).first(size);
    RETURN_IF_ERROR(input.Read(offset, into, call));
    data = ring_.Span(into);
  }
  if (output_) {
    if (staged_ == 0) output = output_.Span(output_.bytes);
  } else if (has_output_) {
    output = ring_.Span(Slot(kSlots + slot));
  }
  ++staged_;
  return absl::OkStatus();
}

absl::StatusOr<Bytes> SharedLane::Resolve(const v1::SharedSpan& span) const {
  const Place& place = output_ ? output_ : ring_;
  if (place && place.region->cut_off()) {
    return FromBackend(absl::UnavailableError("the server was cut off from the shared memory"));
  }
  const Bytes all = place ? place.region->bytes() : Bytes();
  if (span.token() != place.token || span.offset() < 0 || span.size() < 0 ||
      span.size() > std::ssize(all) - span.offset()) {
    return absl::InternalError("a reply names bytes outside the shared memory that it was given");
  }
  return all.subspan(span.offset(), span.size());
}

}  // namespace quantwire::internal
