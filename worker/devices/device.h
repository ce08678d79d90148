#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/device/array.h"
#include "worker/kernels/kernels.h"

namespace cleave {

// What a GPU rounds the factors of matrix products to. Sums stay float32.
enum class Rounding { kFp32, kTf32, kBf16 };

// Takes a value of train.precision.
Rounding RoundingNamed(const std::string& name);

using Chain = std::vector<Link>;

// One stream of work on a processor. With Memory, it is all that a kind of device supplies: models,
// training, inference and Gloo's collectives use nothing else. One thread at a time may use it.
// Failures throw.
class Device {
 public:
  virtual ~Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // Queues the links in order, on the stream of `memory()`. Their arguments lie in any Memory of
  // the processor. It may fuse them as kernels.h allows, or just run each element's own logic.
  virtual void RunChain(std::span<const Link> chain) = 0;
  void Run(const Link& link) { RunChain({&link, 1}); }

  const Processor& processor() const { return processor_; }
  const std::shared_ptr<Stream>& stream() const { return stream_; }

 protected:
  explicit Device(const Processor& processor)
      : processor_(processor), stream_(MakeStream(processor)) {}

 private:
  const Processor processor_;
  const std::shared_ptr<Stream> stream_;
};

// Each has a stream of its own.
std::unique_ptr<Device> MakeDevice(const Processor& processor, Rounding rounding = Rounding::kFp32);

}  // namespace cleave
