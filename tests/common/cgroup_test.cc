#include "common/device/cgroup.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

namespace cleave {
namespace {

namespace fs = std::filesystem;

class CgroupTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root.data()), nullptr); }
  void TearDown() override { fs::remove_all(root); }

  void Write(const std::string& name, const std::string& text) const {
    const fs::path path = fs::path(root) / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }

  std::string root = testing::TempDir() + "cleave-cgroup-XXXXXX";
};

TEST_F(CgroupTest, TheLeastOfAGroupAndItsParentsHoldsInV2) {
  Write("cgroup", "0::/pod/container");
  Write("mountinfo", "1 0 0:1 / " + root + "/fs rw shared:4 - cgroup2 cgroup2 rw");
  Write("fs/pod/container/memory.max", "max");
  Write("fs/pod/container/cpu.max", "max 100000");
  EXPECT_FALSE(ReadCgroupLimits(root).memory_bytes);
  EXPECT_FALSE(ReadCgroupLimits(root).cores);
  Write("fs/pod/memory.max", "5000");
  Write("fs/pod/other/memory.max", "10");
  Write("fs/pod/container/cpu.max", "150000 100000");
  EXPECT_EQ(ReadCgroupLimits(root).memory_bytes, 5000);
  EXPECT_EQ(ReadCgroupLimits(root).cores, 1.5);
}

TEST_F(CgroupTest, AContainerSeesItsOwnGroupAsTheMountsRootInV1) {
  Write("cgroup", "5:cpuset:/\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/");
  Write("mountinfo", "1 0 0:1 /docker/abc " + root + "/memory ro - cgroup cgroup rw,memory\n" +
                         "2 0 0:2 /docker/abc " + root + "/cpu ro - cgroup cgroup rw,cpu,cpuacct");
  Write("memory/memory.limit_in_bytes", "7000");
  Write("cpu/cpu.cfs_quota_us", "-1");
  Write("cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(ReadCgroupLimits(root).memory_bytes, 7000);
  EXPECT_FALSE(ReadCgroupLimits(root).cores);
  Write("cpu/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(ReadCgroupLimits(root).cores, 0.5);
}

}  // namespace
}  // namespace cleave
