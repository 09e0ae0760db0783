// How both programs set glibc's heap up.

#pragma once

#include <malloc.h>

#include <cstdlib>

namespace quantwire {

// Otherwise each message's buffer is mapped, faulted in and unmapped again.
inline void KeepBuffersOnTheHeap() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  // malloc_trim shrinks only the first heap, so each further one would keep that much for good.
  if (std::getenv("MALLOC_ARENA_MAX") == nullptr) mallopt(M_ARENA_MAX, 1);
#endif
}

}  // namespace quantwire
