#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "common/device/host_device.h"
#include "common/optimizers/update_rule.h"

namespace cleave {

// torch.optim.Adam with its default betas and epsilon. Weight decay is added to the gradient, as
// there, and is not decoupled as in AdamW.
struct Adam {
  static constexpr std::string_view kName = "adam";
  // The first and second moments, under PyTorch's names.
  static constexpr std::array<std::string_view, 2> kStates = {"exp_avg", "exp_avg_sq"};

  static constexpr double kBeta1 = 0.9;
  static constexpr double kBeta2 = 0.999;
  static constexpr float kEpsilon = 1e-8F;

  struct Rule {
    CLEAVE_HOST_DEVICE void Update(float gradient, WeightState state, float& weight) const {
      float& first = state[0];
      float& second = state[1];
      gradient += weight_decay * weight;
      first += static_cast<float>(1 - kBeta1) * (gradient - first);
      second += static_cast<float>(1 - kBeta2) * (gradient * gradient - second);
      weight -= step_size * (first / (sqrtf(second) * second_correction + kEpsilon));
    }

    float step_size;          // The learning rate over the first moment's bias correction.
    float second_correction;  // One over the square root of the second moment's.
    float weight_decay;
  };

  static Rule RuleFor(const Hyperparameters& job, int64_t step) {
    const auto bias_correction = [step](double beta) {
      return 1 - std::pow(beta, static_cast<double>(step + 1));
    };
    return {static_cast<float>(job.learning_rate / bias_correction(kBeta1)),
            static_cast<float>(1 / std::sqrt(bias_correction(kBeta2))),
            static_cast<float>(job.weight_decay)};
  }
};

}  // namespace cleave
