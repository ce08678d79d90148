#pragma once

#include "cleave/v1/membership.pb.h"
#include "common/graph/processor.h"

namespace cleave {

// What a worker or a sampler tells the coordinator of its device, but for its rates.
inline v1::Daemon DescribeDevice(const Processor& processor) {
  v1::Daemon device;
  device.set_device(processor.name());
  device.set_gpu_uuid(GpuUuid(processor));
  device.set_memory_bytes(MemorySize(processor));
  device.set_device_model(ModelName(processor));
  device.set_threads(processor.threads);
  return device;
}

}  // namespace cleave
