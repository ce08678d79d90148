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

// The last of `kinds` is the CPU, which is always there.
const DeviceKind& FirstKindPresent(std::span<const DeviceKind* const> kinds) {
  const DeviceKind& found =
      **std::ranges::find_if(kinds, [](const DeviceKind* kind) { return kind->Count() > 0; });
  if (&found == &CpuKind() && kinds.size() > 1) {
    std::cerr << "found no GPU" + DriverNote(*kinds.front()) + "; using the CPU\n";
  }
  return found;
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
    throw std::invalid_argument(
        "--device is " + device + ", but this program sees " + std::to_string(count) + " GPUs" +
        (kind != nullptr ? DriverNote(*kind)
                         : " (it was built without CUDA; set CLEAVE_BUILD=cuda)"));
  }
  unsigned long pair_number = 0;
  std::from_chars(pair.data(), pair.data() + pair.size(), pair_number);
  return {kind, static_cast<int>(flag->index.value_or(pair_number % count)),
          threads > 0 ? threads : UsableCores()};
}

void LetIdleThreadsSleep() { setenv("KMP_BLOCKTIME", "1", /*overwrite=*/0); }

void ReleaseFreedMemory() { malloc_trim(0); }

}  // namespace cleave
