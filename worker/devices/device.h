#pragma once

// Where a worker's operations run.
//
// To add a kind of device, write one file here with its WorkerDeviceKind, its Stream and its Device
// (tests/worker/device_test.cc has a small example). Then list it in worker/devices/device.cc, give
// --device its name in common/device/device_flag.h, and link its SDK in worker/CMakeLists.txt.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/device/processor.h"
#include "worker/kernels/operations.h"

namespace cleave {

// What a device may round the inputs of matrix multiplications to. Sums stay float32.
enum class Rounding { kFp32, kTf32, kBf16 };

// Takes a value of train.precision, and throws std::invalid_argument for any other.
Rounding RoundingNamed(const std::string& name);

// Runs operations on one stream of a processor. Models, training, inference and Gloo's collectives
// use nothing else, so they work on every kind of device. One thread at a time may use it. Failures
// throw.
class Device {
 public:
  virtual ~Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // Queues the operations in order on stream(). Their arguments may come from any allocator of the
  // processor. A device may fuse them as operations.h allows, or simply run one after another.
  virtual void RunFused(std::span<const Operation> operations) = 0;
  void Run(const Operation& operation) { RunFused({&operation, 1}); }

  const Processor& processor() const { return processor_; }
  const std::shared_ptr<Stream>& stream() const { return stream_; }

 protected:
  explicit Device(const Processor& processor)
      : processor_(processor), stream_(MakeStream(processor)) {}

 private:
  const Processor processor_;
  const std::shared_ptr<Stream> stream_;
};

// A kind of device that only workers use, and which therefore makes its own Devices. Its batches
// are sampled on the CPU and copied over. The CPU and CUDA are not of this type: samplers use them
// too, so their kinds are in common/device, which cannot refer to Device.
class WorkerDeviceKind : public DeviceKind {
 public:
  virtual std::unique_ptr<Device> MakeDevice(const Processor& processor,
                                             Rounding rounding) const = 0;
};

// Every kind that a worker of this build can use, in the order in which --device auto tries them.
std::vector<const DeviceKind*> WorkerDeviceKinds();

// Each Device has a stream of its own. Throws std::logic_error if the kind has no Device.
std::unique_ptr<Device> MakeDevice(const Processor& processor, Rounding rounding = Rounding::kFp32);

}  // namespace cleave
