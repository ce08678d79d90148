#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <vector>

#include "common/graph/batch.h"
#include "worker/collectives/collectives.h"
#include "worker/models/model.h"
#include "worker/tasks/node_classification.h"

namespace cleave {

struct TrainerOptions {
  ModelOptions model;
  double learning_rate = 0;
  double weight_decay = 0;
  int64_t steps = 0;
  int64_t steps_per_epoch = 1;
  int64_t epochs_per_validation = 1;  // 0: no evaluation and no predictions.
  std::optional<int64_t> patience;
};

// Over all workers and training steps.
struct Counters {
  int64_t sampled_edges = 0;
  int64_t feature_rows_loaded = 0;
  int64_t bytes_exchanged = 0;
};

struct StepRecord {
  double loss;
  double seconds;  // Since the previous step ended, without evaluation.
};

struct ValidationRecord {
  int64_t step;  // How many steps came before it.
  double accuracy;
};

struct TrainingResult {
  std::vector<StepRecord> steps;
  std::vector<ValidationRecord> validations;
  Counters counters;
  // The weights and predictions are those after this many steps: the earliest best validation, or
  // the end where there was none.
  int64_t best_step = 0;
  std::vector<NamedTensor> weights;
  Predictions predictions;
};

enum class Activity { kTraining, kValidating, kPredicting };

// Called after each step and before each evaluation, with what there is so far.
using TrainingObserver = std::function<void(Activity, const TrainingResult&)>;

// The loss, a weight or a logit is not finite. Every worker throws this at the same step.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What one worker trains with. `features` has a row for each vertex of its part.
struct WorkerContext {
  Device& device;
  Collectives& collectives;
  BatchSource& batches;
  NodeClassification& task;
  Matrix features;
};

// Runs one worker's side of a job. Every decision follows from the step number or from a sum over
// all workers, so they agree without being told.
TrainingResult Train(const TrainerOptions& options, const WorkerContext& worker,
                     const TrainingObserver& observe);

}  // namespace cleave
