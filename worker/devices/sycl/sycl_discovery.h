#pragma once

// Decides which of a machine's SYCL devices are sycl:0, sycl:1 and so on.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "worker/devices/sycl/sycl_grid.h"

namespace cleave {

struct SyclDevices {
  std::vector<sycl::device> usable;
  // Why others are missing: the driver's error, or what each lacks. Empty if none is.
  std::string complaint;
};

// What the device lacks that every job needs, or empty. Double precision is not such a need: SYCL
// refuses only the kernels that use it, and says why.
inline std::string MissingFeature(const sycl::device& device) {
  if (!device.has(sycl::aspect::usm_device_allocations)) return "USM device allocations";
  if (!device.has(sycl::aspect::usm_host_allocations)) return "USM host allocations";
  if (device.get_info<sycl::info::device::max_work_group_size>() < kSyclGroupThreads) {
    return "work-groups of " + std::to_string(kSyclGroupThreads);
  }
  return "";
}

// Higher is better: GPUs, then other accelerators, then CPUs. SYCL's own preference breaks ties.
inline std::pair<int, int> Preference(const sycl::device& device) {
  const int of_type = device.is_gpu() ? 2 : device.is_accelerator() ? 1 : 0;
  return {of_type, sycl::default_selector_v(device)};
}

// Keeps the best device and its peers. One GPU often appears on two platforms, such as Level Zero
// and OpenCL, and must be counted once.
inline void KeepBestPlatform(std::vector<sycl::device>& devices) {
  if (devices.empty()) return;
  const sycl::device best = *std::ranges::max_element(devices, {}, Preference);
  std::erase_if(devices, [&](const sycl::device& device) {
    return device.get_platform() != best.get_platform() ||
           Preference(device).first != Preference(best).first;
  });
}

inline SyclDevices FindSyclDevices() {
  SyclDevices found;
  try {
    for (const sycl::device& device : sycl::device::get_devices()) {
      if (const std::string missing = MissingFeature(device); missing.empty()) {
        found.usable.push_back(device);
      } else {
        found.complaint += (found.complaint.empty() ? "" : "; ") +
                           device.get_info<sycl::info::device::name>() + " lacks " + missing;
      }
    }
    KeepBestPlatform(found.usable);
  } catch (const sycl::exception& error) {
    return {.usable = {}, .complaint = error.what()};
  }
  return found;
}

}  // namespace cleave
