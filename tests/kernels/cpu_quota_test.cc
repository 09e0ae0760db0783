#include "kernels/engine/cpu_quota.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

namespace quantwire::kernels {
namespace {

// The quota on a machine with these files under /sys/fs/cgroup, or 0 for none.
int64_t QuotaWith(const std::string& groups, std::map<std::string, std::string> files) {
  const std::filesystem::path root = testing::TempDir() + "cgroups" + std::to_string(getpid());
  files["../../../proc/self/cgroup"] = groups;
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = (root / "sys/fs/cgroup" / name).lexically_normal();
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const int64_t quota = CpuQuota(root).value_or(0);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuQuota, IsRoundedUpInAV2Container) {
  EXPECT_EQ(QuotaWith("0::/", {{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(QuotaWith("0::/", {{"cpu.max", "10000 100000"}}), 1);
  EXPECT_EQ(QuotaWith("0::/", {{"cpu.max", "max 100000"}}), 0);
}

TEST(CpuQuota, IsFoundInAV1ContainerThatIsToldTheHostsPath) {
  const std::string groups = "5:cpuset:/docker/1f\n4:cpu,cpuacct:/docker/1f\n0::/";
  const auto with = [&](const char* quota) {
    return QuotaWith(groups, {{"cpu/cpu.cfs_quota_us", quota}, {"cpu/cpu.cfs_period_us", "50000"}});
  };
  EXPECT_EQ(with("200000"), 4);
  EXPECT_EQ(with("-1"), 0);
}

TEST(CpuQuota, IsTheTightestOfTheGroupAndThoseAboveIt) {
  EXPECT_EQ(QuotaWith("0::/a.slice/b.service", {{"a.slice/cpu.max", "200000 100000"},
                                                {"a.slice/b.service/cpu.max", "800000 100000"},
                                                {"other.slice/cpu.max", "100000 100000"}}),
            2);
}

TEST(CpuQuota, IgnoresTheGroupsOfOtherControllers) {
  EXPECT_EQ(QuotaWith("3:cpuset:/a\n1:cpu:/", {{"cpu/a/cpu.cfs_quota_us", "100000"},
                                               {"cpu/a/cpu.cfs_period_us", "100000"}}),
            0);
}

}  // namespace
}  // namespace quantwire::kernels
