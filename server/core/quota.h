// A limit on something that all calls draw on, such as streams or bytes of memory.
//
//   Quota memory("max_memory", "bytes", 1 << 30);
//   Quota::Share share(memory);  // given back when it is destroyed
//   absl::Status status = share.Resize(4096);

#pragma once

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::server {

class Quota {
 public:
  // One thread at a time may use a share.
  class Share {
   public:
    explicit Share(Quota& quota) : quota_(quota) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { Clear(); }

    // Past the limit it fails at once, and the share stays as it was.
    absl::Status Resize(int64_t size) {
      const int64_t more = size - size_;
      int64_t used = quota_.used_;
      do {
        if (more > quota_.limit_ - used) return quota_.Refusal(size, used - size_);
      } while (!quota_.used_.compare_exchange_weak(used, used + more));
      size_ = size;
      return absl::OkStatus();
    }

    absl::Status GrowTo(int64_t size) { return size > size_ ? Resize(size) : absl::OkStatus(); }

    void Clear() {
      quota_.used_ -= size_;
      size_ = 0;
    }

   private:
    Quota& quota_;
    int64_t size_ = 0;
  };

  Quota(const char* name, const char* unit, int64_t limit)
      : name_(name), unit_(unit), limit_(limit) {}

  const char* name() const { return name_; }
  int64_t limit() const { return limit_; }
  int64_t used() const { return used_; }

 private:
  absl::Status Refusal(int64_t wanted, int64_t taken) const {
    return kernels::LimitError(name_, absl::StrCat(name_, " is ", limit_, " ", unit_, ": ", taken,
                                                   " are in use, and this call needs ", wanted));
  }

  const char* const name_;
  const char* const unit_;
  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

}  // namespace quantwire::server
