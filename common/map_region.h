// Maps a region of shared memory, as the server and the C++ client both must.

#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>

namespace quantwire {

inline constexpr size_t kHugePage = size_t{2} << 20;

// Maps the file's first `size` bytes for reading and writing, at a multiple of kHugePage: only
// there can a process use the file's huge pages, and mmap does not choose such an address by
// itself. It touches no page. `munmap` undoes it. Empty if the system refuses, with the cause in
// errno.
inline std::span<std::byte> MapRegion(int file, size_t size) {
  const auto page = static_cast<size_t>(getpagesize());
  const size_t mapped_size = (size + page - 1) / page * page;
  void* room = mmap(nullptr, mapped_size + kHugePage, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return {};
  const size_t before = -reinterpret_cast<uintptr_t>(room) % kHugePage;
  std::byte* start = static_cast<std::byte*>(room) + before;
  if (mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
    const int cause = errno;
    munmap(room, mapped_size + kHugePage);
    errno = cause;
    return {};
  }
  if (before > 0) munmap(room, before);
  munmap(start + mapped_size, kHugePage - before);
  return {start, size};
}

}  // namespace quantwire
