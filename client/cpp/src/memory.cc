#include "client/cpp/src/memory.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

constexpr ssize_t kTokenSize = 16;
constexpr int64_t kHugePage = 2 << 20;

bool Readable(int socket, absl::Duration wait) {
  pollfd event{.fd = socket, .events = POLLIN, .revents = 0};
  return poll(&event, 1, static_cast<int>(absl::ToInt64Milliseconds(wait))) > 0;
}

absl::Status Unreachable(const std::string& path, const std::string& cause) {
  return Remote(absl::UnavailableError(absl::StrCat("no shared memory from ", path, ": ", cause)));
}

std::string LastError() { return std::generic_category().message(errno); }

// Touching the pages first charges them to this process's container. Shared memory gets huge pages
// only by a collapse, and only where a page already is; a refusal leaves ordinary ones.
void Populate(MutableBytes memory) {
  // Linux 6.1 and 5.14 have these, and older C libraries lack their names.
  constexpr int kCollapse = 25;
  constexpr int kPopulateWrite = 23;
  const auto touch = [&](size_t stride) {
    for (size_t at = 0; at < memory.size(); at += stride) memory[at] = std::byte{0};
  };
  touch(kHugePage);
  madvise(memory.data(), memory.size(), kCollapse);
  if (madvise(memory.data(), memory.size(), kPopulateWrite) != 0) touch(getpagesize());
}

}  // namespace

absl::StatusOr<Buffer> Allocate(int64_t size) {
  // Faulting in small pages takes longer than filling them.
  const bool huge = size >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : 64, std::max<int64_t>(size, 1)) != 0) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", size, " bytes"));
  }
  if (huge) madvise(memory, size, MADV_HUGEPAGE);
  return Buffer{.data = {static_cast<std::byte*>(memory), static_cast<size_t>(size)},
                .owner = {memory, std::free}};
}

absl::StatusOr<std::shared_ptr<Region>> Region::Redeem(const std::string& path,
                                                       const std::string& ticket, int64_t size,
                                                       const Call& call) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.size() >= sizeof address.sun_path) return Unreachable(path, "the path is too long");
  path.copy(address.sun_path, path.size());

  auto region = std::make_shared<Region>();
  const int fd = region->socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0 || connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      send(fd, ticket.data(), ticket.size(), MSG_NOSIGNAL) < 0) {
    return Unreachable(path, LastError());
  }
  while (!Readable(fd, kCheckInterval)) RETURN_IF_ERROR(call.Check());

  region->token_.resize(kTokenSize);
  iovec token{.iov_base = region->token_.data(), .iov_len = kTokenSize};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  msghdr message{};
  message.msg_iov = &token;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  const ssize_t received = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = received > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) {
    return Unreachable(path, "the server refused the ticket");
  }
  int memfd = -1;
  std::memcpy(&memfd, CMSG_DATA(rights), sizeof memfd);
  const absl::Cleanup close_memfd = [memfd] { close(memfd); };

  // Touching a page beyond the file's end would kill this process.
  struct stat file{};
  const int seals = fcntl(memfd, F_GET_SEALS);
  if (received != kTokenSize || seals < 0 || (seals & F_SEAL_SHRINK) == 0 ||
      fstat(memfd, &file) != 0 || file.st_size < size) {
    return Unreachable(path, "the answer is not a token and a sealed region of the size asked for");
  }
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
  if (memory == MAP_FAILED) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot map ", size, " bytes: ", LastError()));
  }
  region->bytes_ = {static_cast<std::byte*>(memory), static_cast<size_t>(size)};
  Populate(region->bytes_);
  return region;
}

Region::~Region() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  if (socket_ >= 0) close(socket_);
}

bool Region::Contains(Bytes part) const {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
  return offset <= bytes_.size() && part.size() <= bytes_.size() - offset;
}

std::string Region::Token() {
  const std::shared_lock lock(mutex_, std::try_to_lock);
  // The server writes nothing unasked, so something to read is the end of the connection.
  return lock && !Readable(socket_, absl::ZeroDuration()) ? token_ : "";
}

void Region::Reclaim() {
  const std::lock_guard lock(mutex_);
  token_.clear();
  if (send(socket_, "", 1, MSG_NOSIGNAL) != 1) return;
  while (std::ssize(token_) < kTokenSize) {
    if (!Readable(socket_, absl::Hours(1))) continue;
    char part[kTokenSize];
    const ssize_t received = recv(socket_, part, kTokenSize - token_.size(), 0);
    if (received <= 0) return token_.clear();
    token_.append(part, received);
  }
}

}  // namespace quantwire::internal
