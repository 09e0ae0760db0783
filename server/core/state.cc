#include "server/core/state.h"

#include <algorithm>
#include <string>
#include <utility>

namespace quantwire::server {

State::State(Config settings, kernels::Engine kernels)
    : config(std::move(settings)),
      engine(std::move(kernels)),
      streams("max_streams", "calls", config.max_streams),
      health_streams("max_streams", "health calls", std::max<int64_t>(config.max_streams, 1024)),
      memory("max_memory", "bytes", config.max_memory),
      regions(config) {
  const auto add = [this](const Quota& quota, const char* name, const char* help) {
    metrics.AddGauge(name, help, [&quota] { return quota.used(); });
    metrics.AddGauge("quantwire_limit", "The value of a limit.", [&quota] { return quota.limit(); },
                     {{"limit", quota.name()}});
  };
  add(streams, "quantwire_streams", "Calls in flight, health calls aside.");
  add(memory, "quantwire_buffered_bytes", "Memory set aside for the calls in flight.");
  add(regions.count(), "quantwire_regions", "Regions of shared memory.");
  add(regions.bytes(), "quantwire_region_bytes", "The total size of those regions.");
  metrics.AddGauge("quantwire_ready", "1 while the server is ready.",
                   [this] { return ready() ? 1 : 0; });
  metrics.AddGauge("quantwire_threads", "The threads that the kernels run on.",
                   [this] { return engine.threads(); });
  metrics.AddGauge("quantwire_build_info", "The version and instruction set.", [] { return 1; },
                   {{"version", QUANTWIRE_VERSION}, {"isa", std::string(engine.isa())}});
}

}  // namespace quantwire::server
