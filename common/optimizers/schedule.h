#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace cleave {

// How the learning rate changes over a job. It depends on the step alone, so a checkpoint needs no
// state for it.
struct RateSchedule {
  enum class Decay : uint8_t { kConstant, kCosine, kLinear };
  // The values of train.schedule, in that order.
  static constexpr std::array<std::string_view, 3> kNames = {"constant", "cosine", "linear"};

  // What the rate is multiplied by in a step, counted from 0. No step of the job has 0.
  double FactorAt(int64_t step) const {
    if (step < warmup_steps) return static_cast<double>(step + 1) / warmup_steps;
    if (decay == Decay::kConstant) return 1;
    const double progress =
        static_cast<double>(step - warmup_steps) / std::max<int64_t>(steps - warmup_steps, 1);
    return decay == Decay::kLinear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2;
  }

  Decay decay = Decay::kConstant;
  int64_t warmup_steps = 0;
  int64_t steps = 0;  // With the warm-up.
};

}  // namespace cleave
