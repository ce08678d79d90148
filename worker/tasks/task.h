#pragma once

// What a model is trained for: a loss, and the metrics that judge it. To add a task, write a Task
// in this folder, list it as common/job/tasks.h says, and make it in worker/service/job_task.cc.

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/graph/metric_names.h"
#include "worker/models/model.h"
#include "worker/tasks/metrics.h"

namespace cleave {

inline constexpr std::array kScoredSplits = {Split::kValidation, Split::kTest};

// How a model did on one split. Only the last evaluation has more than its `metrics`.
struct SplitScores {
  Metrics metrics;
  Metrics baseline = {};  // Those of the predictor that Scores::baseline names.
  int64_t targets = 0;    // Scored vertices or link queries.
  std::vector<Matches> by_class = {};
  std::vector<int64_t> confusion = {};  // True classes by predicted ones, unless there are many.
  std::optional<Ranking> ranking = {};  // For two classes, and for links.
};

// An evaluation's outcome over all workers.
struct Scores {
  SplitScores& Of(Split split) { return split == Split::kTest ? test : validation; }

  SplitScores validation;
  SplitScores test;
  std::string baseline;     // The name of a predictor that learns nothing, such as "majority".
  int positive_class = -1;  // -1 unless there are exactly two classes.
  bool finite = true;       // Whether every output was. If not, ignore the rest.
};

// Takes some vertices, by stable id, or some edges, by key, and a row of values for each on the
// host.
using TakeRows = std::function<void(std::span<const int64_t> targets, std::span<const float> rows)>;

// Turns the first columns of each row from regression outputs into their targets' units.
inline void UnscaleOutputs(std::span<const OutputScale> scales, int64_t width,
                           std::span<float> rows) {
  for (int64_t column = 0; const OutputScale& scale : scales) {
    for (size_t i = column++; i < rows.size(); i += width) rows[i] = scale.ToTarget(rows[i]);
  }
}

class Inference;

// Every worker makes the same calls, from its device's thread, so any of them may use collectives.
// `outputs` has the model's row for each of the batch's targets, on the device. There may be none.
class Task {
 public:
  virtual ~Task() = default;

  // Adds this worker's share of the step's mean loss to Parameters::Loss(), and returns the
  // gradient of `outputs`. The caller may overwrite that, and it is valid until the next call.
  virtual Matrix Loss(Model& model, const Batch& batch, Matrix outputs) = 0;

  // An evaluation accumulates its batches, and then takes the scores, which starts the next one
  // afresh. These are like torchmetrics' update and compute.
  virtual void Accumulate(const Batch& batch, Matrix outputs) = 0;
  // In time, a link or an edge needs its ends as they were just before it. Such a task keeps
  // `inference` to compute them, returns true, and is then given nothing to accumulate.
  virtual bool EmbedsInTime(Inference& /*inference*/) { return false; }
  // Comes before the last evaluation's TakeScores. An edge task hands over its predictions here,
  // since they are not the model's outputs.
  virtual void PredictEdges(Model& /*model*/, const TakeRows& /*take*/) {}
  // Unless `only` is empty, it may leave out all but that metric of the validation split.
  virtual Scores TakeScores(Model& model, std::string_view only) = 0;
};

// What a target's loss is multiplied by, so that the sum over all workers and micro-batches is the
// mean over the step's targets.
inline float LossScale(const Batch& batch) {
  return 1 / static_cast<float>(std::max(batch.global_targets, int64_t{1}));
}

}  // namespace cleave
