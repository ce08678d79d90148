#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "common/device/stream.h"

namespace cleave {

// What code may assume of a kind of device. Ask for one of these, never for the kind's name.
struct DeviceCapabilities {
  // Its memory is the host's: ordinary code can read an Array's data(), and kernels can read files.
  bool is_host = false;
  // It needs tens of thousands of rows at once to be busy, and runs them while the host goes on.
  bool massively_parallel = false;
  // Workers on devices of this kind can exchange their memory over NCCL.
  bool supports_nccl = false;
};

// In bytes, over all processes. Both are 0 if the driver cannot say.
struct DeviceMemory {
  int64_t free = 0;
  int64_t total = 0;
};

// A family of devices with one driver, such as the CPU or CUDA GPUs. There is one object for each,
// which lasts as long as the process and is thread-safe. `index` is from 0 to below Count().
class DeviceKind {
 public:
  virtual ~DeviceKind() = default;

  // As --device spells it.
  virtual std::string_view name() const = 0;
  virtual DeviceCapabilities capabilities() const = 0;

  // How many this process can use: 0 where there is no driver.
  virtual int Count() const = 0;
  // Why Count() is not more, such as a missing driver or a device that is too old. Otherwise empty.
  virtual std::string DriverError() const { return ""; }
  // The error that has left this process unable to use the device again. Empty if there is none: a
  // failed allocation is not one. It is cheap enough to ask every second.
  virtual std::string FatalError(int /*index*/) const { return ""; }

  // Each call makes a new stream.
  virtual std::shared_ptr<Stream> MakeStream(int index) const = 0;
  // Host memory that the device's kernels can read and write too.
  virtual std::shared_ptr<Allocator> MakePinnedAllocator(int index) const = 0;

  // The maker's name for the device.
  virtual std::string ModelName(int index) const = 0;
  // Equal in two processes exactly if they use the same accelerator. Empty for the CPU.
  virtual std::string Uuid(int index) const = 0;
  // For the CPU, the total is at most the container's limit.
  virtual DeviceMemory MeasureMemory(int index) const = 0;
};

const DeviceKind& CpuKind();

// The kinds that both samplers and workers of this build have, in the order in which --device auto
// tries them. The CPU is last. Workers may have more: worker/devices/device.h says how to add one.
std::span<const DeviceKind* const> DeviceKinds();
// Null if none of `kinds` has that name.
const DeviceKind* FindDeviceKind(std::string_view name,
                                 std::span<const DeviceKind* const> kinds = DeviceKinds());

}  // namespace cleave
