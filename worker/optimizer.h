#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "common/optimizers/optimizers.h"
#include "worker/devices/device.h"

namespace cleave {

// An optimiser and its state on a device, for a fixed number of weights. Unlike torch.optim's, it
// does not hold the weights, and does not count steps: each call is told both. Steps count from 0,
// and are queued on the device's stream. One thread at a time may use it.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  // Updates every weight.
  virtual void Step(int64_t step, const float* gradients, float* weights) = 0;

  // The state tensors, each with a float for every weight. `state` below is an index into these.
  virtual std::vector<std::string_view> state_names() const = 0;
  // Copies the values for `count` weights from `first` on to the host.
  virtual std::vector<float> ReadState(int state, int64_t first, int64_t count) const = 0;
  // `values` must have one for every weight.
  virtual void WriteState(int state, std::span<const float> values) = 0;
};

// Applies a rule of common/optimizers to `weights` weights. `device` must outlive it.
std::unique_ptr<Optimizer> MakeOptimizer(const OptimizerOptions& options, int64_t weights,
                                         Device& device);

// Queues one step for the rows of `table` that have a gradient. The caller holds the state, which
// starts at zero. A row's states lie one after another, each as wide as the gradient, and start
// that many floats times its entry of `gradient.slots` into `state`.
void SparseStep(const OptimizerOptions& options, int64_t step, const SparseGradient& gradient,
                Matrix table, float* state, Device& device);

}  // namespace cleave
