// The list of the kinds of device that a worker can compute on.

#include "worker/devices/device.h"

#include <stdexcept>

#include "common/device/cuda_kind.h"
#include "worker/devices/builtin_devices.h"
#include "worker/devices/sycl/sycl_kind.h"

namespace cleave {

Rounding RoundingNamed(const std::string& name) {
  if (name == "fp32") return Rounding::kFp32;
  if (name == "tf32") return Rounding::kTf32;
  if (name == "bf16") return Rounding::kBf16;
  throw std::invalid_argument("train.precision '" + name + "' is unknown");
}

std::vector<const DeviceKind*> WorkerDeviceKinds() {
  // Each WorkerDeviceKind goes in these braces.
  std::vector<const DeviceKind*> kinds = {};
  kinds.insert(kinds.end(), DeviceKinds().begin(), DeviceKinds().end());
#ifdef CLEAVE_WITH_SYCL
  // Cleave's own CPU kernels are faster than SYCL's on the same cores, so such a device comes last.
  const bool accelerates = SyclKind().capabilities().massively_parallel;
  kinds.insert(accelerates ? kinds.begin() : kinds.end(), &SyclKind());
#endif
  return kinds;
}

std::unique_ptr<Device> MakeDevice(const Processor& processor, Rounding rounding) {
  if (const auto* kind = dynamic_cast<const WorkerDeviceKind*>(processor.kind)) {
    return kind->MakeDevice(processor, rounding);
  }
#ifdef CLEAVE_WITH_CUDA
  if (processor.kind == &CudaKind()) return MakeCudaDevice(processor, rounding);
#endif
  if (processor.kind == &CpuKind()) return MakeCpuDevice(processor, rounding);
  throw std::logic_error("a worker cannot compute on " + processor.name());
}

}  // namespace cleave
