#include "client/cpp/src/remote/region.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/remote/liveness.h"
#include "common/map_region.h"
#include "common/status_macros.h"

namespace quantwire::internal {
namespace {

constexpr ssize_t kTokenSize = 16;
// A server that works ends its turn at a region within milliseconds.
constexpr absl::Duration kReclaimPatience = absl::Seconds(1);

bool Readable(int socket, absl::Duration wait) {
  pollfd event{.fd = socket, .events = POLLIN, .revents = 0};
  return poll(&event, 1, static_cast<int>(absl::ToInt64Milliseconds(wait))) > 0;
}

absl::Status Unreachable(const std::string& path, const std::string& cause) {
  return FromBackend(
      absl::UnavailableError(absl::StrCat("no shared memory from ", path, ": ", cause)));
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
  for (const absl::Time end = absl::Now() + kAnswerTimeout; !Readable(fd, kCheckInterval);) {
    RETURN_IF_ERROR(call.Check());
    if (absl::Now() >= end) return Unreachable(path, "the server does not answer");
  }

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
  int& memfd = region->file_;
  std::memcpy(&memfd, CMSG_DATA(rights), sizeof memfd);

  // Touching a page beyond the file's end would kill this process.
  struct stat file{};
  const int seals = fcntl(memfd, F_GET_SEALS);
  if (received != kTokenSize || seals < 0 || (seals & F_SEAL_SHRINK) == 0 ||
      fstat(memfd, &file) != 0 || file.st_size < size) {
    return Unreachable(path, "the answer is not a token and a sealed region of the size asked for");
  }
  region->bytes_ = MapRegion(memfd, size);
  if (region->bytes_.empty()) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot map ", size, " bytes: ", LastError()));
  }
  Populate(region->bytes_);
  return region;
}

Region::~Region() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  if (socket_ >= 0) close(socket_);
  if (file_ >= 0) close(file_);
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
    if (!Readable(socket_, kReclaimPatience)) {
      if (CutOff()) return token_.clear();
      continue;
    }
    char part[kTokenSize];
    const ssize_t received = recv(socket_, part, kTokenSize - token_.size(), 0);
    if (received <= 0) return token_.clear();
    token_.append(part, received);
  }
}

// A private mapping shows the file's pages until each is written to. No step of this loses what
// another thread writes meanwhile.
bool Region::CutOff() {
  cut_off_ = true;
  if (mmap(bytes_.data(), bytes_.size(), PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file_, 0) == MAP_FAILED) {
    return false;
  }
  for (size_t at = 0; at < bytes_.size(); at += getpagesize()) {
    const std::atomic_ref first(bytes_[at]);
    for (std::byte value = first; !first.compare_exchange_weak(value, value);) continue;
  }
  shutdown(socket_, SHUT_RDWR);
  return true;
}

}  // namespace quantwire::internal
