#include "kernels/engine/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace quantwire::kernels {
namespace {

// Without a quota, v2 has "max" and v1 has -1.
std::optional<int64_t> QuotaOfGroup(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

}  // namespace

std::optional<int64_t> CpuQuota(const std::filesystem::path& root) {
  std::optional<int64_t> least;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "4:cpu,cpuacct:/docker/1f" in v1, and "0::/system.slice/a.service" in v2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const bool v1 = absl::StrContains("," + fields[1] + ",", ",cpu,");
    if (!v1 && !fields[1].empty()) continue;
    const std::filesystem::path mount = root / (v1 ? "sys/fs/cgroup/cpu" : "sys/fs/cgroup");
    // A container may be told its group's path on the host, and find that group at the mount
    // itself.
    for (auto group = std::filesystem::path(fields[2]).relative_path();;
         group = group.parent_path()) {
      if (const std::optional<int64_t> quota = QuotaOfGroup(mount / group)) {
        least = std::min(*quota, least.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace quantwire::kernels
