#include "client/cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/terminal.h"

namespace quantwire::cli {
namespace {

constexpr int kBarWidth = 24;
constexpr int kLineWidth = 60;

}  // namespace

Progress::Progress(int64_t total)
    : visible_(isatty(STDERR_FILENO) != 0), total_(total), start_(absl::Now()) {}

Source Progress::Track(const Source& source) {
  if (!visible_) return source;
  const auto read = [this, source, end = int64_t{0}](int64_t offset, MutableBytes into) mutable {
    absl::Status status = source.read(offset, into);
    const std::scoped_lock lock(mutex_);
    total_ += end - offset;
    done_ += std::ssize(into);
    end = offset + std::ssize(into);
    Draw();
    return status;
  };
  return {.size = source.size, .read = read, .once = source.once};
}

void Progress::Draw() {
  const absl::Time now = absl::Now();
  if (now < next_draw_ || done_ == 0) return;
  next_draw_ = now + absl::Milliseconds(100);
  const auto done = static_cast<double>(done_);
  const double total = std::max(done, static_cast<double>(total_));
  const double rate = done / std::max(absl::ToDoubleSeconds(now - start_), 1e-6);
  const auto left = static_cast<int64_t>(std::ceil((total - done) / rate));
  const std::string line =
      absl::StrFormat("[%-*s] %3.0f%%  %s/s  %d:%02d left", kBarWidth,
                      std::string(static_cast<size_t>(kBarWidth * done / total), '#'),
                      std::floor(100 * done / total), ShowBytes(rate), left / 60, left % 60);
  absl::FPrintF(stderr, "\r%-*s", kLineWidth, line);
  drawn_ = true;
}

void Progress::Erase() {
  if (drawn_) absl::FPrintF(stderr, "\r%*s\r", kLineWidth, "");
  drawn_ = false;
}

}  // namespace quantwire::cli
