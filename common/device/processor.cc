#include "common/device/processor.h"

#include <malloc.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <iostream>
#include <stdexcept>

#include "common/device/cgroup.h"
#include "common/device/device_flag.h"

namespace cleave {
namespace {

std::string DriverNote(const DeviceKind& kind) {
  const std::string error = kind.DriverError();
  return error.empty() ? "" : " (" + error + ")";
}

// The CPU is always among `kinds`, so those after it are never taken.
const DeviceKind& FirstKindPresent(std::span<const DeviceKind* const> kinds) {
  const DeviceKind& found =
      **std::ranges::find_if(kinds, [](const DeviceKind* kind) { return kind->Count() > 0; });
  if (&found == &CpuKind() && kinds.size() > 1) {
    std::cerr << "found no GPU" + DriverNote(*kinds.front()) + "; using the CPU\n";
  }
  return found;
}

// `kind` is null if this build lacks it.
std::string WhyAbsent(const Accelerator& accelerator, const DeviceKind* kind) {
  const std::string name(accelerator.name);
  return "this program sees " + std::to_string(kind == nullptr ? 0 : kind->Count()) + " " +
         std::string(accelerator.plural) +
         (kind != nullptr ? DriverNote(*kind)
                          : " (it was built without them; set CLEAVE_BUILD=" + name + ")");
}

}  // namespace

std::string Processor::name() const {
  const std::string kind_name(kind->name());
  return kind == &CpuKind() ? kind_name : kind_name + ":" + std::to_string(index);
}

Processor ChooseProcessor(const std::string& device, const std::string& pair, int threads,
                          std::span<const DeviceKind* const> kinds) {
  const std::optional<DeviceFlag> flag = ParseDeviceFlag(device);
  if (!flag) throw std::invalid_argument("--device: " + CheckDevice(device));
  const DeviceKind* kind =
      flag->kind == "auto" ? &FirstKindPresent(kinds) : FindDeviceKind(flag->kind, kinds);
  const unsigned count = kind == nullptr ? 0 : kind->Count();
  if (flag->index.value_or(0) >= count) {
    throw std::invalid_argument("--device is " + device + ", but " +
                                WhyAbsent(*FindAccelerator(flag->kind), kind));
  }
  unsigned long pair_number = 0;
  std::from_chars(pair.data(), pair.data() + pair.size(), pair_number);
  return {kind, static_cast<int>(flag->index.value_or(pair_number % count)),
          threads > 0 ? threads : UsableCores()};
}

void LetIdleThreadsSleep() { setenv("KMP_BLOCKTIME", "1", /*overwrite=*/0); }

void ReleaseFreedMemory() { malloc_trim(0); }

}  // namespace cleave
