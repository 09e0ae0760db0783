// The regions of shared memory, and the tickets and tokens that name them.
//
// A region is reserved by an RPC, which gives a ticket; redeemed by a connection to the side
// socket, which then owns it; and published under a token, by which calls borrow spans of it.

#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "quantwire/kernels/encoding.h"
#include "server/config.h"
#include "server/core/owned.h"
#include "server/core/quota.h"

namespace quantwire::server {

// As `SharedSpan` in the proto.
struct Span {
  std::string token{};
  int64_t offset = 0;
  int64_t size = 0;
};

// A sealed memfd, mapped. It must not be destroyed while it is in use.
class Region {
 public:
  ~Region();

  // The memfd, for the client. The mapping outlasts it.
  OwnedFd TakeFile() { return std::move(file_); }

  // Once its token is retired, false means that no call will touch it again.
  bool in_use() const { return loans_ > 0; }

 private:
  friend class Regions;
  Region(Quota& count, Quota& bytes) : count_(count), bytes_(bytes) {}

  Quota::Share count_;
  Quota::Share bytes_;
  OwnedFd file_;
  kernels::MutableBytes memory_;
  std::chrono::steady_clock::time_point ticket_expiry_;
  std::atomic<int> loans_ = 0;
};

class Regions {
  struct EndLoan {
    void operator()(Region* region) const { --region->loans_; }
  };

 public:
  // The length of a ticket and of a token.
  static constexpr size_t kSecretSize = 16;
  static constexpr std::chrono::seconds kTicketLife{10};

  // Keeps `bytes` mapped. The region's owner waits for loans to end, so hold one only while
  // computing, never while waiting for a client.
  struct Loan {
    kernels::MutableBytes bytes{};
    std::unique_ptr<Region, EndLoan> region{};
  };

  explicit Regions(const Config& config);

  // Makes a region and returns its ticket.
  absl::StatusOr<std::string> Reserve(int64_t size);

  // The ticket's region, the first time; otherwise null.
  std::unique_ptr<Region> Redeem(const std::string& ticket);

  // Frees the regions that nobody came for.
  void ExpireTickets();

  // Gives the region a new token, which must be retired before the region is destroyed.
  std::string Publish(Region& region);
  void Retire(const std::string& token);

  // `field` names the span in errors.
  absl::StatusOr<Loan> Borrow(const char* field, const Span& span);

  const Quota& count() const { return count_; }
  const Quota& bytes() const { return bytes_; }

 private:
  const int64_t max_size_;
  Quota count_;
  Quota bytes_;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Region>> by_ticket_;
  std::map<std::string, Region*> by_token_;
};

}  // namespace quantwire::server
