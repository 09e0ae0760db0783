// A progress bar with the rate and the time left, on standard error if that is a terminal.

#pragma once

#include <cstdint>
#include <mutex>

#include "absl/time/time.h"
#include "quantwire/stream.h"

namespace quantwire::cli {

class Progress {
 public:
  // Of so many bytes of input.
  explicit Progress(int64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Erase(); }

  // `source`, with its reads counted, on any thread. Reading it again adds to the total. It must
  // not outlive this.
  Source Track(const Source& source);

  // Call it before printing anything else.
  void Erase();

 private:
  void Draw();

  std::mutex mutex_;
  bool visible_;
  bool drawn_ = false;
  int64_t total_;
  int64_t done_ = 0;
  absl::Time start_;
  absl::Time next_draw_;
};

}  // namespace quantwire::cli
