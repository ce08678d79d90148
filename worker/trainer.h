#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/graph/stopwatch.h"
#include "worker/inference.h"
#include "worker/training_state.h"
#include "worker/worker_context.h"

namespace cleave {

struct TrainerOptions {
  ModelOptions model;
  double learning_rate = 0;
  double weight_decay = 0;
  int64_t steps = 0;
  int64_t steps_per_epoch = 1;
  int64_t epochs_per_validation = 1;       // 0: no evaluation and no predictions.
  std::string metric = metric::kAccuracy;  // Picks the best validation.
  std::optional<int64_t> patience;
  int64_t steps_per_checkpoint = 0;  // 0: only on request.
  // Takes one before the last evaluations, which are long and cannot be suspended.
  bool checkpoint_at_end = false;
  // Queues each step before the previous one has ended, so that a GPU never idles. Batches must
  // then be held for two calls, and be whole steps. Requests take effect a step later.
  bool pipelined = false;
  std::optional<int64_t> activation_budget = {};  // See Inference.
  // If not 0, and below `steps`: ends after this many with a checkpoint, and predicts from there.
  int64_t pause_step = 0;
  std::vector<NamedTensor> initial_weights = {};  // If empty, they are drawn.
  std::optional<Stopwatch> halted = {};  // If the job has been waiting, the first step counts that.
};

// The weights and scores are those of the best step.
struct TrainingResult : History {
  std::vector<NamedTensor> weights;
  Scores scores;
  double prediction_seconds = 0;
  bool paused = false;  // There are then no weights.
};

enum class Activity { kTraining, kValidating, kPredicting };

// One worker's side of a step.
struct StepCost {
  Counters counters;
  int64_t targets = 0;
  StageSeconds stages;
};

enum class Request { kNone, kCheckpoint, kSuspend };

// Follows and steers training, from the trainer's thread.
class TrainingObserver {
 public:
  virtual ~TrainingObserver() = default;

  virtual void AfterStep(const History& /*so_far*/, const StepCost& /*cost*/) {}
  virtual void BeforeEvaluation(Activity /*activity*/, const History& /*so_far*/) {}
  virtual void AfterEvaluation() {}
  // This worker's share of the final predictions, a little at a time.
  virtual void Predicted(std::span<const int64_t> /*vertices*/, std::span<const float> /*logits*/) {
  }

  // Asked before each step. What any worker requests, all do after that step.
  virtual Request NextRequest() { return Request::kNone; }
  // On every worker, before any is handed that step's checkpoint.
  virtual void KeepEmbeddings(int64_t /*step*/, Embeddings& /*embeddings*/) {}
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

// Runs one worker's side of a job, from `start` if there is one; the batches must then begin at its
// step. Every decision follows from the step number or from a sum over all workers, so they agree
// without being told. Throws Suspended after a request to.
TrainingResult Train(const TrainerOptions& options, const WorkerContext& worker,
                     TrainingObserver& observer, std::optional<Checkpoint> start = std::nullopt);

}  // namespace cleave
