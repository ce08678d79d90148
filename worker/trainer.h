#pragma once

// The training loop of one worker: steps, validation, early stopping, checkpoints and the final
// predictions. It knows nothing of the cluster, which it reaches through a TrainingObserver.

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/graph/stopwatch.h"
#include "common/optimizers/optimizers.h"
#include "worker/inference.h"
#include "worker/training_state.h"
#include "worker/worker_context.h"

namespace cleave {

// The same on every worker of a job.
struct TrainerOptions {
  ModelOptions model;
  OptimizerOptions optimizer = {};
  int64_t steps = 0;
  int64_t steps_per_epoch = 1;
  int64_t epochs_per_validation = 1;       // 0: no evaluation and no predictions.
  std::string metric = metric::kAccuracy;  // Picks the best validation.
  // Stops after this many validations without a better score. Absent: never stops early.
  std::optional<int64_t> patience = {};
  int64_t steps_per_checkpoint = 0;  // 0: only on request.
  // Takes a checkpoint before the last evaluations, which are long and cannot be suspended.
  bool checkpoint_at_end = false;
  // Queues each step before the previous one has ended, so that a GPU never idles. Each batch must
  // then stay valid for two steps, and cannot be split into micro-batches. Requests take effect a
  // step later.
  bool pipelined = false;
  // Exchanges the next step's input rows while a step computes, if the model's inputs are fixed. It
  // asks as much of the batches, and needs Gloo and several parts.
  bool exchanges_ahead = false;
  std::optional<int64_t> activation_budget = {};  // See Inference.
  // If not 0, and below `steps`: ends after this many with a checkpoint, and predicts from there.
  int64_t pause_step = 0;
  std::vector<NamedTensor> initial_weights = {};  // If empty, they are random, by the model's seed.
  // Running since the job was interrupted, if it was. The first step's time includes that wait.
  std::optional<Stopwatch> halted = {};
};

// The weights and scores are those of the best step.
struct TrainingResult : History {
  std::vector<NamedTensor> weights;  // Without learned embeddings: see Embeddings::Export.
  Scores scores;
  double prediction_seconds = 0;
  bool paused = false;  // It ended at `pause_step`. There are then no weights.
};

enum class Activity { kTraining, kValidating, kPredicting };

// What one step took on one worker.
struct StepCost {
  Counters counters;
  int64_t targets = 0;
  StageSeconds stages;
};

enum class Request { kNone, kCheckpoint, kSuspend };

// Follows and steers training. Every call comes from the trainer's thread, and any may throw to end
// the job. By default it does nothing.
class TrainingObserver {
 public:
  virtual ~TrainingObserver() = default;

  virtual void AfterStep(const History& /*so_far*/, const StepCost& /*cost*/) {}
  virtual void BeforeEvaluation(Activity /*activity*/, const History& /*so_far*/) {}
  virtual void AfterEvaluation() {}
  // This worker's share of the final predictions, a little at a time, as TakeRows has them.
  virtual void Predicted(std::span<const int64_t> /*vertices*/, std::span<const float> /*logits*/) {
  }

  // Asked before each step. What any worker requests, all do after that step.
  virtual Request NextRequest() { return Request::kNone; }
  // Called on every worker, before any is handed that step's checkpoint.
  virtual void SaveEmbeddings(int64_t /*step*/, Embeddings& /*embeddings*/) {}
  // Whether this is the one worker that is handed checkpoints.
  virtual bool SavesCheckpoints() const { return false; }
  // The `last` before a suspension must be durable when this returns; the rest need not be.
  virtual void SaveCheckpoint(Checkpoint&& /*checkpoint*/, bool /*last*/) {}
};

// The loss, a weight or a logit is not finite. Every worker throws this at the same step.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Runs one worker's side of a job, from `start` if there is one; the batches must then begin at its
// step. Every decision follows from the step number or from an all-reduce, so the workers agree
// without being told. Throws Suspended after a request to suspend.
TrainingResult Train(const TrainerOptions& options, const WorkerContext& worker,
                     TrainingObserver& observer, std::optional<Checkpoint> start = std::nullopt);

}  // namespace cleave
