// The session of a unary Convert, as a part of a larger call.

#pragma once

#include <memory>
#include <vector>

#include "quantwire/kernels/converter.h"
#include "server/core/state.h"
#include "server/rpc/session.h"

namespace quantwire::server {

// A finished tensor that the metrics have yet to count.
struct Uncounted {
  const TensorMetrics* metrics;
  kernels::Report report;
};

// It adds its tensor to `uncounted`, since the larger call may yet fail and deliver no report.
std::unique_ptr<Session> OpenConvertPart(State& state, std::vector<Uncounted>& uncounted);

}  // namespace quantwire::server
