// What all calls of one server share.

#pragma once

#include <atomic>

#include "quantwire/kernels/engine.h"
#include "server/config.h"
#include "server/core/metrics.h"
#include "server/core/quota.h"
#include "server/core/regions.h"

namespace quantwire::server {

enum class Phase {
  kReady,
  kNotReady,  // Still serving, while load balancers look away.
  kDraining,  // Running tensors finish, and no other starts.
};

struct State {
  State(Config settings, kernels::Engine kernels);

  bool ready() const { return phase == Phase::kReady && !stalled; }

  const Config config;
  const kernels::Engine engine;
  Quota streams;
  // Health calls have a quota of their own, so that probes answer when the server is full.
  Quota health_streams;
  Quota memory;
  Regions regions;
  Metrics metrics;
  std::atomic<Phase> phase = Phase::kReady;
  // Whether the threads that serve calls have stopped doing so.
  std::atomic<bool> stalled = false;
};

}  // namespace quantwire::server
