#pragma once

// What an optimiser's update rule is given. optimizers.h describes the rules.

#include <cstdint>

#include "common/device/host_device.h"

namespace cleave {

// A job's train.lr and train.weight_decay.
struct Hyperparameters {
  double learning_rate = 0;
  double weight_decay = 0;
};

// The values that an optimiser keeps for one weight, in the order of its kStates. They start at 0.
// Each state is a tensor of its own, `stride` floats after the one before.
struct WeightState {
  CLEAVE_HOST_DEVICE float& operator[](int state) const { return first[state * stride]; }

  float* first;
  int64_t stride;
};

}  // namespace cleave
