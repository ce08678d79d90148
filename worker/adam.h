#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "worker/devices/device.h"
#include "worker/models/parameters.h"

namespace cleave {

// The optimiser's state. `parameters` outlives it.
class Adam {
 public:
  Adam(Device& device, Parameters& parameters, double learning_rate, double weight_decay)
      : parameters_(parameters),
        learning_rate_(learning_rate),
        weight_decay_(weight_decay),
        means_(device.stream(), std::vector<float>(parameters.weights().size())),
        squares_(device.stream(), std::vector<float>(parameters.weights().size())) {}

  // For step number `step`, from 0.
  AdamUpdate UpdateOf(int64_t step) {
    const auto correction = [step](double decay) {
      return 1 - std::pow(decay, static_cast<double>(step + 1));
    };
    return {means_.size(),
            static_cast<float>(learning_rate_ / correction(AdamUpdate::kMeanDecay)),
            static_cast<float>(1 / std::sqrt(correction(AdamUpdate::kSquareDecay))),
            static_cast<float>(weight_decay_),
            parameters_.gradients_and_tallies().data(),
            means_.data(),
            squares_.data(),
            parameters_.weights().data()};
  }

  Array<float>& means() { return means_; }
  Array<float>& squares() { return squares_; }

 private:
  Parameters& parameters_;
  const double learning_rate_;
  const double weight_decay_;
  Array<float> means_;
  Array<float> squares_;
};

}  // namespace cleave
