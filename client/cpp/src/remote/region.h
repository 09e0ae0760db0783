// Memory that is shared with a server.

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/src/call.h"
#include "quantwire/tensor.h"

namespace quantwire::internal {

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

  // Returns once no earlier call can change the region: the server has confirmed that, or has gone,
  // or has been silent and is cut off. The region is then ordinary memory, with the same contents.
  void Reclaim();
  bool cut_off() const { return cut_off_; }

 private:
  bool CutOff();

  int socket_ = -1;
  int file_ = -1;
  std::atomic<bool> cut_off_ = false;
  MutableBytes bytes_;
  std::shared_mutex mutex_;
  std::string token_;
};

}  // namespace quantwire::internal
