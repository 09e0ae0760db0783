// Memory for tensors: the heap's, and regions shared with a server.

#pragma once

#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/src/call.h"
#include "quantwire/tensor.h"

namespace quantwire::internal {

absl::StatusOr<Buffer> Allocate(int64_t size);

// The mapping stays valid until this is destroyed, also after the server has gone.
class Region {
 public:
  // Redeems a ticket from CreateRegion on the side socket at `path`.
  static absl::StatusOr<std::shared_ptr<Region>> Redeem(const std::string& path,
                                                        const std::string& ticket, int64_t size,
                                                        const Call& call);

  Region() = default;
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  MutableBytes bytes() const { return bytes_; }
  bool Contains(Bytes part) const;

  // What names the region in requests; empty once the server has let go of it, or while it is being
  // asked to stop.
  std::string Token();

  // Returns once the server has confirmed that no earlier call uses the region, or has gone.
  void Reclaim();

 private:
  int socket_ = -1;
  MutableBytes bytes_;
  std::shared_mutex mutex_;
  std::string token_;
};

}  // namespace quantwire::internal
