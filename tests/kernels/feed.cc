#include "tests/kernels/feed.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "common/status_macros.h"
#include "kernels/convert/internals.h"
#include "kernels/reference/formats.h"
#include "kernels/reference/groups.h"
#include "tests/kernels/random.h"

namespace quantwire::kernels {
namespace {

// Address space between two forbidden pages. Only what is touched takes memory.
class Guarded {
 public:
  Guarded() {
    const size_t page = sysconf(_SC_PAGESIZE);
    void* all = mmap(nullptr, kSize + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED) std::abort();
    memory_ = {static_cast<std::byte*>(all) + page, kSize};
    if (mprotect(memory_.data(), kSize, PROT_READ | PROT_WRITE) != 0) std::abort();
  }

  // A buffer against one of the pages, or some bytes off it, with known bytes around it.
  MutableBytes Place(size_t size, Random& random) {
    const size_t gap = random.OneIn(3) ? random.Between(1, kFence - 1) : 0;
    const size_t start = random.OneIn(4) ? gap : kSize - size - gap;
    before_ = memory_.first(start).last(std::min(start, kFence));
    after_ = memory_.subspan(start + size).first(std::min(kSize - start - size, kFence));
    std::ranges::fill(before_, kFiller);
    std::ranges::fill(after_, kFiller);
    return memory_.subspan(start, size);
  }

  bool FencesStand() const {
    const auto intact = [](std::byte byte) { return byte == kFiller; };
    return std::ranges::all_of(before_, intact) && std::ranges::all_of(after_, intact);
  }

  static constexpr std::byte kFiller{0xA5};

 private:
  static constexpr size_t kSize = size_t{256} << 20;
  static constexpr size_t kFence = 64;

  MutableBytes memory_;
  MutableBytes before_;
  MutableBytes after_;
};

Guarded& InputPages() {
  thread_local Guarded pages;
  return pages;
}

Guarded& OutputPages() {
  thread_local Guarded pages;
  return pages;
}

// Leaves bytes where the kernels' tiles will lie, so that reading one too early shows every time.
[[gnu::noinline]] void SoilStack(Random& random) {
  std::byte stack[96 << 10];
  std::memset(stack, random.Pick({0x01, 0x7F, 0x80, 0xFF}), sizeof stack);
  asm volatile("" : : "r"(stack) : "memory");
}

int64_t UpTo(int64_t limit, int64_t left, Random& random) {
  if (limit == Feeding::kWhole) return left;
  return std::min(left, random.OneIn(2) ? random.Size(limit) : random.Between(1, limit));
}

template <class Visit>
void ForEachArray(Parameters& a, Parameters& b, Visit visit) {
  visit("scale", a.scale, b.scale);
  visit("multiplier", a.multiplier, b.multiplier);
  visit("zero_point", a.zero_point, b.zero_point);
  visit("offset", a.offset, b.offset);
  visit("min", a.min, b.min);
  visit("max", a.max, b.max);
}

// The arrays of one encoding that travel beside the data.
class Streamed {
 public:
  void TakeFrom(Encoding& encoding, const std::string& side, std::vector<std::string>& names,
                Random& random) {
    Parameters& given = encoding.parameters;
    groups_ = std::ssize(given.scale) + std::ssize(given.multiplier) + std::ssize(given.min);
    ForEachArray(given, arrays_, [&](const char* name, auto& from, auto& to) {
      if (groups_ == 0 || std::ssize(from) != groups_ || random.OneIn(5)) return;
      names.push_back(side + "." + name);
      std::swap(from, to);
    });
  }

  // What is newly due once `sent` of `total` elements have gone.
  Parameters Due(int64_t sent, int64_t total, int64_t ahead) {
    const int64_t passed = total == 0 ? groups_ : (sent * groups_ + total - 1) / total;
    const int64_t due = std::min(groups_, passed + ahead);
    Parameters next;
    ForEachArray(arrays_, next, [&](const char*, auto& from, auto& to) {
      if (!from.empty()) to.assign(from.begin() + pushed_, from.begin() + due);
    });
    pushed_ = due;
    return next;
  }

  bool done() const { return pushed_ == groups_; }

 private:
  Parameters arrays_;
  int64_t groups_ = 0;
  int64_t pushed_ = 0;
};

template <class Call>
auto Watched(const Feeding& feeding, Call call) {
  if (feeding.watch != nullptr) feeding.watch->in_kernels = true;
  auto result = call();
  if (feeding.watch != nullptr) feeding.watch->in_kernels = false;
  return result;
}

// Cuts a tensor into pieces, each with the parameters that must go before it.
class Sender {
 public:
  struct Piece {
    Parameters source;
    Parameters target;
    Bytes data;
  };

  Sender(Input& tensor, Encoding& target, Bytes input, const Feeding& feeding, Random& random)
      : input_(input), feeding_(feeding), random_(random) {
    if (!feeding.stream_parameters) return;
    elements_ = reference::ElementCount(tensor.shape);
    positions_ = reference::SlicePositions(tensor);
    source_.TakeFrom(tensor.source, "source", tensor.streamed, random);
    target_.TakeFrom(target, "target", tensor.streamed, random);
    // The parameters of a whole block wait for its last byte.
    const auto block = [](const Encoding& side) {
      return side.dtype.empty() ? 0 : reference::FindFormat(side.dtype).block;
    };
    limits_.max_parameters = std::max({32, block(tensor.source), block(target)});
  }

  // Calls `create(limits)`, raising `max_parameters` for as long as that is why it refuses.
  template <class Create>
  auto Open(Create create) {
    for (;; limits_.max_parameters *= 2) {
      auto made = Watched(feeding_, [&] { return create(limits_); });
      if (made.ok() && feeding_.watch != nullptr) {
        const bool whole = feeding_.max_piece == Feeding::kWhole && !feeding_.stream_parameters;
        feeding_.watch->bound = made->MemoryBound(
            whole ? std::ssize(input_) : std::min(feeding_.max_piece, std::ssize(input_) - 1));
      }
      if (!feeding_.stream_parameters || LimitName(made.status()).empty() ||
          limits_.max_parameters > Limits().max_parameters) {
        return made;
      }
    }
  }

  Piece Next() {
    const int64_t total = std::ssize(input_);
    const int64_t ahead = limits_.max_parameters;
    int64_t size = UpTo(feeding_.max_piece, total - sent_, random_);
    if (elements_ != 0 && !(source_.done() && target_.done())) {
      size = std::min(size, ahead * total / elements_);
    }
    const MutableBytes data = InputPages().Place(size, random_);
    std::ranges::copy(input_.subspan(sent_, size), data.begin());
    sent_ += size;
    const int64_t gone = total == 0 ? 0 : sent_ * elements_ / total;
    const int64_t inside = std::ranges::lower_bound(positions_, gone) - positions_.begin();
    return {source_.Due(gone, elements_, ahead), target_.Due(inside, std::ssize(positions_), ahead),
            data};
  }

  bool done() const { return sent_ == std::ssize(input_); }

 private:
  Bytes input_;
  const Feeding& feeding_;
  Random& random_;
  Limits limits_;
  Streamed source_;
  Streamed target_;
  std::vector<int64_t> positions_;
  int64_t elements_ = 0;
  int64_t sent_ = 0;
};

template <class T>
void Append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

void TakeAllParameters(Converter& converter, Random& random, Parameters& all) {
  for (;;) {
    Parameters more = converter.TakeParameters(random.Size(100'000));
    ForEachArray(all, more, [](const char*, auto& to, auto& from) { Append(to, from); });
    Append(all.tensor_scale, more.tensor_scale);
    if (more.scale.empty() && more.multiplier.empty() && more.min.empty()) return;
  }
}

void TakeAllStatistics(Observer& observer, Random& random, Statistics& all) {
  for (;;) {
    const Statistics more = observer.TakeStatistics(random.Size(100'000));
    if (more.empty()) return;
    Append(all.min, more.min);
    Append(all.max, more.max);
    Append(all.bins, more.bins);
    Append(all.bin_counts, more.bin_counts);
  }
}

absl::Status ConvertPiece(Converter& converter, const Sender::Piece& piece, const Feeding& feeding,
                          Random& random, reference::Outcome& outcome) {
  RETURN_IF_ERROR(
      Watched(feeding, [&] { return converter.PushParameters(piece.source, piece.target); }));
  Bytes data = piece.data;
  const int64_t max_room = feeding.max_room;
  for (;;) {
    const int64_t left = converter.output_left();
    const int64_t least = std::min<int64_t>(left, Converter::kMinOutput);
    const MutableBytes room =
        OutputPages().Place(std::max(least, UpTo(max_room, left, random)), random);
    // The last conversion left the right answer here.
    if (max_room == Feeding::kWhole && outcome.bytes.empty()) {
      std::ranges::fill(room, Guarded::kFiller);
    }
    const absl::StatusOr<Progress> step =
        Watched(feeding, [&] { return converter.Step(data, room); });
    RETURN_IF_ERROR(step.status());
    if (!OutputPages().FencesStand()) return absl::InternalError("a step wrote outside its room");
    outcome.bytes.insert(outcome.bytes.end(), room.data(), room.data() + step->produced);
    data = data.subspan(step->consumed);
    TakeAllParameters(converter, random, outcome.computed);
    if (step->consumed == 0 && step->produced == 0) break;
  }
  return data.empty() ? absl::OkStatus() : absl::InternalError("a step stalled with room to spare");
}

}  // namespace

const std::vector<Engine>& Engines(int threads) {
  static auto& all = *new std::map<int, std::vector<Engine>>();
  std::vector<Engine>& engines = all[threads];
  if (engines.empty()) {
    for (const std::string& isa : Engine::SupportedIsas()) {
      engines.push_back(Engine::Create({.threads = threads, .isa = isa}).value());
    }
  }
  return engines;
}

absl::StatusOr<reference::Outcome> Feed(const Engine& engine, const Conversion& conversion,
                                        Bytes input, const Feeding& feeding) {
  Random random(feeding.seed);
  Conversion header = conversion;
  Sender sender(header.input, header.target, input, feeding, random);
  absl::StatusOr<Converter> converter =
      sender.Open([&](const Limits& limits) { return Converter::Create(engine, header, limits); });
  RETURN_IF_ERROR(converter.status());

  if (feeding.restarts) {
    Sender first_attempt = sender;
    reference::Outcome dropped;
    do {
      RETURN_IF_ERROR(ConvertPiece(*converter, first_attempt.Next(), feeding, random, dropped));
    } while (!first_attempt.done() && !random.OneIn(4));
    ConverterInternals::Restart(*converter);
  }

  reference::Outcome outcome;
  outcome.shape = converter->result().shape;
  SoilStack(random);
  do {
    RETURN_IF_ERROR(ConvertPiece(*converter, sender.Next(), feeding, random, outcome));
  } while (!sender.done());
  const absl::StatusOr<Report> report = converter->Finish();
  RETURN_IF_ERROR(report.status());
  if (std::ssize(outcome.bytes) != converter->result().byte_count) {
    return absl::InternalError("the result's length is not its byte_count");
  }
  outcome.report = *report;
  return outcome;
}

absl::StatusOr<reference::Observed> Feed(const Engine& engine, const Observation& observation,
                                         Bytes input, const Feeding& feeding) {
  Random random(feeding.seed);
  Observation header = observation;
  Encoding no_target;
  Sender sender(header.input, no_target, input, feeding, random);
  absl::StatusOr<Observer> observer =
      sender.Open([&](const Limits& limits) { return Observer::Create(engine, header, limits); });
  RETURN_IF_ERROR(observer.status());

  reference::Observed seen;
  SoilStack(random);
  do {
    Sender::Piece piece = sender.Next();
    RETURN_IF_ERROR(Watched(feeding, [&] { return observer->PushParameters(piece.source); }));
    do {
      const absl::StatusOr<size_t> consumed =
          Watched(feeding, [&] { return observer->Step(piece.data); });
      RETURN_IF_ERROR(consumed.status());
      if (*consumed == 0 && !piece.data.empty()) return absl::InternalError("a step stalled");
      piece.data = piece.data.subspan(*consumed);
      TakeAllStatistics(*observer, random, seen.statistics);
    } while (!piece.data.empty());
  } while (!sender.done());
  const absl::StatusOr<ObserveReport> report = observer->Finish();
  RETURN_IF_ERROR(report.status());
  seen.count = report->count;
  seen.nan_count = report->nan_count;
  seen.infinite_count = report->infinite_count;
  SortBins(seen.statistics);
  return seen;
}

void SortBins(Statistics& statistics) {
  auto& [min, max, bins, counts] = statistics;
  std::vector<std::pair<int64_t, int64_t>> pairs;
  pairs.reserve(bins.size());
  for (size_t i = 0; i < bins.size(); ++i) pairs.emplace_back(bins[i], counts.at(i));
  std::ranges::sort(pairs);
  bins.clear();
  counts.clear();
  for (const auto& [bin, count] : pairs) {
    if (bins.empty() || bins.back() != bin) {
      bins.push_back(bin);
      counts.push_back(0);
    }
    counts.back() += count;
  }
}

}  // namespace quantwire::kernels
