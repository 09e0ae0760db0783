// How many CPUs' worth of time the control groups of this process allow it.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace quantwire::kernels {

// The tightest quota of the process's group and those above it, in cgroup v1 or v2, rounded up.
// `root` holds proc/ and sys/.
std::optional<int64_t> CpuQuota(const std::filesystem::path& root = "/");

}  // namespace quantwire::kernels
