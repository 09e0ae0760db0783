#include "server/core/regions.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/map_region.h"
#include "common/status_macros.h"

namespace quantwire::server {
namespace {

std::string NewSecret() {
  std::string secret(Regions::kSecretSize, '\0');
  if (getentropy(secret.data(), secret.size()) != 0) std::abort();
  return secret;
}

absl::Status CannotMap(int64_t size) {
  const std::string cause = std::generic_category().message(errno);
  return absl::ResourceExhaustedError(
      absl::StrCat("the system refused a region of ", size, " bytes: ", cause));
}

}  // namespace

Region::~Region() {
  if (!memory_.empty()) munmap(memory_.data(), memory_.size());
}

Regions::Regions(const Config& config)
    : max_size_(config.max_region_size),
      count_("max_regions", "regions", config.max_regions),
      bytes_("max_shared_memory", "bytes", config.max_shared_memory) {}

absl::StatusOr<std::string> Regions::Reserve(int64_t size) {
  if (size <= 0) {
    return absl::InvalidArgumentError(absl::StrCat("size is ", size, ", but must be at least 1"));
  }
  if (size > max_size_) {
    return kernels::LimitError(
        "max_region_size", absl::StrCat("size is ", size, ", but max_region_size is ", max_size_));
  }
  std::unique_ptr<Region> region(new Region(count_, bytes_));
  RETURN_IF_ERROR(region->count_.Resize(1));
  RETURN_IF_ERROR(region->bytes_.Resize(size));

  region->file_ = OwnedFd(memfd_create("quantwire", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int fd = region->file_.get();
  // A client that could shrink the file could kill the server with SIGBUS.
  if (fd < 0 || ftruncate(fd, size) != 0 ||
      fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return CannotMap(size);
  }
  // No page is touched here, so that the client's container is charged for them.
  region->memory_ = MapRegion(fd, size);
  if (region->memory_.empty()) return CannotMap(size);
  madvise(region->memory_.data(), size, MADV_DONTDUMP);
  region->ticket_expiry_ = std::chrono::steady_clock::now() + kTicketLife;

  std::string ticket = NewSecret();
  const std::lock_guard lock(mutex_);
  by_ticket_.emplace(ticket, std::move(region));
  return ticket;
}

std::unique_ptr<Region> Regions::Redeem(const std::string& ticket) {
  const std::lock_guard lock(mutex_);
  auto entry = by_ticket_.extract(ticket);
  return entry ? std::move(entry.mapped()) : nullptr;
}

void Regions::ExpireTickets() {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  std::erase_if(by_ticket_, [&](const auto& entry) { return entry.second->ticket_expiry_ < now; });
}

std::string Regions::Publish(Region& region) {
  std::string token = NewSecret();
  const std::lock_guard lock(mutex_);
  by_token_.emplace(token, &region);
  return token;
}

void Regions::Retire(const std::string& token) {
  const std::lock_guard lock(mutex_);
  by_token_.erase(token);
}

absl::StatusOr<Regions::Loan> Regions::Borrow(const char* field, const Span& span) {
  const std::lock_guard lock(mutex_);
  const auto entry = by_token_.find(span.token);
  if (entry == by_token_.end()) {
    return absl::NotFoundError(absl::StrCat(
        field, ".token names no region: it is unknown, retired, or from a closed connection"));
  }
  Region& region = *entry->second;
  const auto size = static_cast<int64_t>(region.memory_.size());
  if (span.offset < 0 || span.size < 0 || span.size > size - span.offset) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, " has offset ", span.offset, " and size ", span.size,
                     ", but must lie inside its region of ", size, " bytes"));
  }
  ++region.loans_;
  return Loan{region.memory_.subspan(span.offset, span.size), {&region, EndLoan()}};
}

}  // namespace quantwire::server
