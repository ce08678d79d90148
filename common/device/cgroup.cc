#include "common/device/cgroup.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace cleave {
namespace {

namespace fs = std::filesystem;

bool Lists(const std::string& comma_separated, const std::string& name) {
  return ("," + comma_separated + ",").find("," + name + ",") != std::string::npos;
}

// The process's group in the hierarchy of a v1 controller, or with no name in v2's.
fs::path GroupOf(const fs::path& process, const std::string& controller) {
  std::ifstream groups(process / "cgroup");
  // Each line is NUMBER:CONTROLLERS:GROUP.
  for (std::string number, controllers, group; std::getline(groups, number, ':') &&
                                               std::getline(groups, controllers, ':') &&
                                               std::getline(groups, group);) {
    if (Lists(controllers, controller)) return group;
  }
  return "/";
}

// The folders of that group and of its parents, as far as they are mounted.
std::vector<fs::path> FoldersOf(const fs::path& process, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream mounts(process / "mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // ID PARENT DEVICE ROOT MOUNT-POINT ... TYPE SOURCE OPTIONS
    std::istringstream words(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
    if (fields.size() < 8) continue;
    const std::string& type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2"
                           : type != "cgroup" || !Lists(fields.back(), controller)) {
      continue;
    }
    folders.emplace_back(fields[4]);
    for (const fs::path& step : GroupOf(process, controller).lexically_relative(fields[3])) {
      if (step == "..") break;
      folders.push_back(folders.back() / step);
    }
  }
  return folders;
}

// A file that is missing, or says "max" or -1, sets no limit.
template <typename Number>
void Lower(std::optional<Number>& limit, Number found) {
  if (found > 0) limit = std::min(found, limit.value_or(found));
}

int64_t NumberIn(const fs::path& file) {
  int64_t number = 0;
  std::ifstream(file) >> number;
  return number;
}

double Cores(int64_t quota, int64_t period) {
  return period > 0 ? static_cast<double>(quota) / static_cast<double>(period) : 0;
}

}  // namespace

CgroupLimits ReadCgroupLimits(const fs::path& process) {
  CgroupLimits limits;
  for (const fs::path& group : FoldersOf(process, "")) {
    Lower(limits.memory_bytes, NumberIn(group / "memory.max"));
    // Above this one a process is not killed, but all but stopped.
    Lower(limits.memory_bytes, NumberIn(group / "memory.high"));
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    Lower(limits.cores, Cores(quota, period));
  }
  for (const fs::path& group : FoldersOf(process, "memory")) {
    Lower(limits.memory_bytes, NumberIn(group / "memory.limit_in_bytes"));
  }
  for (const fs::path& group : FoldersOf(process, "cpu")) {
    Lower(limits.cores,
          Cores(NumberIn(group / "cpu.cfs_quota_us"), NumberIn(group / "cpu.cfs_period_us")));
  }
  return limits;
}

int UsableCores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(
      std::min<double>(cores, std::ceil(ReadCgroupLimits().cores.value_or(cores))));
}

}  // namespace cleave
