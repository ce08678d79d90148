// The list of the kinds of device that samplers and workers share.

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

const DeviceKind* FindDeviceKind(std::string_view name, std::span<const DeviceKind* const> kinds) {
  for (const DeviceKind* kind : kinds) {
    if (kind->name() == name) return kind;
  }
  return nullptr;
}

}  // namespace cleave
