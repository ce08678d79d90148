#pragma once

// A make-believe GPU, which holds code to the rules of a real one on a machine that has none.
//
//   - Its memory is unreadable except while one of its streams runs, so a host that touches it
//     crashes. New and freed memory is full of NaNs.
//   - A stream runs its work only when a wait leaves it no choice, or, by a seed, somewhat earlier.
//     A missing wait therefore reads stale values or overwrites live ones.
//   - It runs the GPU's own kernels and sampler, on the host.

#include <cstdint>
#include <functional>
#include <memory>

#include "common/device/device_kind.h"
#include "sampler_service/fragment_builder.h"
#include "worker/devices/device.h"

namespace cleave {

// It has two devices.
const DeviceKind& SimulatedKind();

// Queues `work` on a stream of that kind. It may touch the device's memory.
void QueueOnSimulatedGpu(Stream& stream, std::function<void()> work);

// While one of these exists, it decides when the streams that are made run their work. With seed 0,
// and without one, they all run as late as they may. Otherwise each is lazy, eager, or in between.
class SimulatedSchedule {
 public:
  enum class Fault { kNone, kIgnoresWaitEvent, kIgnoresSynchronizeEvent };

  // A `fault` lets a test show that it would notice a missing wait.
  explicit SimulatedSchedule(uint32_t seed, Fault fault = Fault::kNone);
  ~SimulatedSchedule();
};

// Of all threads, since the program began. Each of these stalls a real GPU, or the host.
struct SimulatedStalls {
  int64_t frees = 0;
  int64_t copies_in = 0;  // Only those that wait.
};
SimulatedStalls CountSimulatedStalls();
// How often the calling thread has waited for a whole stream, in Synchronize or in a copy.
int64_t CountOwnStreamWaits();

std::unique_ptr<Device> MakeSimulatedDevice(const Processor& processor, Rounding rounding);
std::unique_ptr<FragmentBuilder> MakeSimulatedBuilder(const GraphPart& graph,
                                                      const std::shared_ptr<Stream>& stream);

}  // namespace cleave
