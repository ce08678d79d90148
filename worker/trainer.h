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
#include "worker/training_state.h"

namespace cleave {

struct TrainerOptions {
  ModelOptions model;
  double learning_rate = 0;
  double weight_decay = 0;
  int64_t steps = 0;
  int64_t steps_per_epoch = 1;
  int64_t epochs_per_validation = 1;  // 0: no evaluation and no predictions.
  std::optional<int64_t> patience;
  int64_t steps_per_checkpoint = 0;  // 0: only on request.
};

// The weights and predictions are those of the best step.
struct TrainingResult : History {
  std::vector<NamedTensor> weights;
  Predictions predictions;
};

enum class Activity { kTraining, kValidating, kPredicting };

// One worker's side of a step.
struct StepCost {
  Counters counters;
  int64_t targets = 0;
  double sampling_seconds = 0;  // Spent waiting for the batch.
  double exchange_seconds = 0;  // Spent in collectives.
};

enum class Request { kNone, kCheckpoint, kSuspend };

// Follows and steers training, from the trainer's thread.
class TrainingObserver {
 public:
  virtual ~TrainingObserver() = default;

  virtual void AfterStep(const History& /*so_far*/, const StepCost& /*cost*/) {}
  virtual void BeforeEvaluation(Activity /*activity*/, const History& /*so_far*/) {}
  virtual void AfterEvaluation() {}

  // Asked before each step. What any worker requests, all do after that step.
  virtual Request NextRequest() { return Request::kNone; }
  // Whether this is the worker that is handed checkpoints.
  virtual bool KeepsCheckpoints() const { return false; }
  // The `last` before a suspension must be durable when this returns; the rest need not be.
  virtual void Keep(Checkpoint&& /*checkpoint*/, bool /*last*/) {}
};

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

// Runs one worker's side of a job, from `start` if there is one; the batches must then begin at its
// step. Every decision follows from the step number or from a sum over all workers, so they agree
// without being told. Throws Suspended after a request to.
TrainingResult Train(const TrainerOptions& options, const WorkerContext& worker,
                     TrainingObserver& observer, std::optional<Checkpoint> start = std::nullopt);

}  // namespace cleave
