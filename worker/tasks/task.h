#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "common/graph/metric_names.h"
#include "worker/models/model.h"
#include "worker/tasks/metrics.h"

namespace cleave {

inline constexpr std::array kScoredSplits = {Split::kValidation, Split::kTest};

// How a model did on one split. Only the last evaluation has more than its `metrics`.
struct SplitScores {
  Metrics metrics;
  Metrics baseline = {};
  int64_t targets = 0;  // Scored vertices or questions.
  std::vector<Matches> by_class = {};
  std::vector<int64_t> confusion = {};  // True classes by predicted ones, unless there are many.
  std::optional<Ranking> ranking = {};  // For two classes, and for links.
};

// An evaluation's outcome over all workers.
struct Scores {
  SplitScores& Of(Split split) { return split == Split::kTest ? test : validation; }

  SplitScores validation;
  SplitScores test;
  std::string baseline;     // What a model that has learned nothing is called.
  int positive_class = -1;  // Of two.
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
