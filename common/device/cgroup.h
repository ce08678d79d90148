#pragma once

// What this process's control groups allow it, under cgroup v1 or v2. A limit on a parent group,
// such as a pod's or a systemd slice's, counts too.

#include <cstdint>
#include <filesystem>
#include <optional>

namespace cleave {

struct CgroupLimits {
  std::optional<int64_t> memory_bytes;
  std::optional<double> cores;  // The CPU quota.
};

// `process` is the folder with the files "cgroup" and "mountinfo".
CgroupLimits ReadCgroupLimits(const std::filesystem::path& process = "/proc/self");

// The cores that this process may run on, or its quota rounded up if that is less.
int UsableCores();

}  // namespace cleave
