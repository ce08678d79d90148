#pragma once

#include "cleave/v1/membership.pb.h"
#include "common/device/processor.h"

namespace cleave {

// What a worker or a sampler tells the coordinator about its device. The caller adds the rates.
inline v1::Daemon DescribeDevice(const Processor& processor) {
  v1::Daemon device;
  device.set_device(processor.name());
  device.set_gpu_uuid(processor.kind->Uuid(processor.index));
  device.set_memory_bytes(processor.kind->MeasureMemory(processor.index).total);
  device.set_device_model(processor.kind->ModelName(processor.index));
  device.set_threads(processor.threads);
  const DeviceCapabilities capabilities = processor.capabilities();
  device.set_lacks_nccl(!capabilities.is_host && !capabilities.supports_nccl);
  return device;
}

}  // namespace cleave
