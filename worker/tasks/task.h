#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "common/graph/metric_names.h"
#include "worker/models/model.h"

namespace cleave {

// By name. One that a split does not define, such as any of an empty one, is absent.
using Metrics = std::map<std::string, double, std::less<>>;

inline constexpr std::array kScoredSplits = {Split::kValidation, Split::kTest};

// An evaluation's outcome over all workers.
struct Scores {
  Metrics& Of(Split split) { return split == Split::kTest ? test : validation; }

  Metrics validation;
  Metrics test;
  bool finite = true;
};

// A loss and its metrics. Every worker makes the same calls.
class Task {
 public:
  virtual ~Task() = default;

  // Adds this worker's share to the step's mean loss, and returns the gradient of `outputs`.
  virtual Matrix Loss(Model& model, const Batch& batch, Matrix outputs) = 0;

  // Counts a batch's outputs towards the next scores.
  virtual void Count(const Batch& batch, Matrix outputs) = 0;
  // Unless `only` is empty, it may leave out all but that metric of the validation split.
  virtual Scores TakeScores(Model& model, std::string_view only) = 0;
};

// What a target's loss is multiplied by.
inline float LossScale(const Batch& batch) {
  return 1 / static_cast<float>(std::max(batch.global_targets, int64_t{1}));
}

}  // namespace cleave
