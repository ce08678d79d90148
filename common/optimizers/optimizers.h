#pragma once

// An optimiser is a rule that updates one weight. The worker's kernels apply it on every device, to
// the dense parameters and to the learned embeddings of a batch, and checkpoints save its state by
// name. To add one, write a struct like adam.h's with
//
//   kName                the name that selects it
//   kStates              the names of the floats that it keeps for each weight
//   Rule                 a plain struct with Update(gradient, state, weight), for host and device
//   RuleFor(job, step)   the Rule of a step, counted from 0, with any bias correction
//
// and list it below. Update must read and write nothing but its arguments.

#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/optimizers/adam.h"
#include "common/optimizers/adamw.h"
#include "common/optimizers/schedule.h"
#include "common/optimizers/update_rule.h"

namespace cleave {

// The first is the default.
using OptimizerType = std::variant<Adam, AdamW>;

struct OptimizerOptions {
  Hyperparameters At(int64_t step) const {
    return {hyperparameters.learning_rate * schedule.FactorAt(step), hyperparameters.weight_decay};
  }

  OptimizerType type = {};
  Hyperparameters hyperparameters = {};
  RateSchedule schedule = {};
  double clip_norm = 0;  // The largest norm of all gradients together, or 0 for any.
};

template <typename... Optimizers>
std::vector<OptimizerType> EachOptimizerOf(const std::variant<Optimizers...>& /*any*/) {
  return {OptimizerType(Optimizers{})...};
}

inline std::vector<OptimizerType> AllOptimizers() { return EachOptimizerOf(OptimizerType()); }

inline std::string_view NameOf(const OptimizerType& type) {
  return std::visit([](auto optimizer) { return decltype(optimizer)::kName; }, type);
}

// One for each tensor of its state. Each of those is as large as the weights.
inline std::vector<std::string_view> StateNames(const OptimizerType& type) {
  return std::visit(
      [](auto optimizer) {
        const auto& names = decltype(optimizer)::kStates;
        return std::vector<std::string_view>(names.begin(), names.end());
      },
      type);
}

// Throws std::invalid_argument if there is none of that name.
inline OptimizerType OptimizerNamed(std::string_view name) {
  for (const OptimizerType& type : AllOptimizers()) {
    if (NameOf(type) == name) return type;
  }
  throw std::invalid_argument("the optimizer '" + std::string(name) + "' is unknown");
}

}  // namespace cleave
