// Owners for what C interfaces hand out.

#pragma once

#include <unistd.h>

#include <memory>
#include <utility>

namespace quantwire::server {

template <auto kFree>
struct FreeWith {
  void operator()(auto* pointer) const { kFree(pointer); }
};

template <class T, auto kFree>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;

class OwnedFd {
 public:
  explicit OwnedFd(int fd = -1) : fd_(fd) {}
  OwnedFd(OwnedFd&& other) noexcept : fd_(other.release()) {}
  OwnedFd& operator=(OwnedFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~OwnedFd() {
    if (valid()) close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

}  // namespace quantwire::server
