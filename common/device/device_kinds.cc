// The list of this build's kinds of device.

#include <array>

#include "common/device/cuda_kind.h"
#include "common/device/device_kind.h"

namespace cleave {

std::span<const DeviceKind* const> DeviceKinds() {
  static const std::array kinds = {
#ifdef CLEAVE_WITH_CUDA
      &CudaKind(),
#endif
      &CpuKind(),
  };
  return kinds;
}

const DeviceKind* FindDeviceKind(std::string_view name) {
  for (const DeviceKind* kind : DeviceKinds()) {
    if (kind->name() == name) return kind;
  }
  return nullptr;
}

}  // namespace cleave
