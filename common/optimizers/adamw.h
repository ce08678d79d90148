#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "common/optimizers/adam.h"

namespace cleave {

// torch.optim.AdamW: weight decay shrinks a weight directly, and stays out of Adam's moments.
struct AdamW {
  static constexpr std::string_view kName = "adamw";
  static constexpr std::array<std::string_view, 2> kStates = Adam::kStates;

  struct Rule {
    CLEAVE_HOST_DEVICE void Update(float gradient, WeightState state, float& weight) const {
      weight *= kept_share;
      adam.Update(gradient, state, weight);
    }

    Adam::Rule adam;
    float kept_share;
  };

  static Rule RuleFor(const Hyperparameters& job, int64_t step) {
    return {Adam::RuleFor({job.learning_rate, 0}, step),
            static_cast<float>(1 - job.learning_rate * job.weight_decay)};
  }
};

}  // namespace cleave
