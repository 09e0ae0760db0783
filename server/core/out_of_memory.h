// Keeps a failed allocation from ending the process.

#pragma once

#include <new>

#include "absl/status/status.h"

namespace quantwire::server {

inline constexpr char kOutOfMemoryMessage[] = "the server's system has no memory for this call";
// Made ahead, since a copy needs no memory.
inline const absl::Status kOutOfMemory = absl::ResourceExhaustedError(kOutOfMemoryMessage);

// What `work` returns, a Status or a StatusOr, or else kOutOfMemory.
template <class Work>
auto UnlessOutOfMemory(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  }
}

// For work that can be done without, or done later. Returns whether it ran to its end.
template <class Work>
bool IfMemoryAllows(Work work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace quantwire::server
