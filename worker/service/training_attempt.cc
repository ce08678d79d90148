#include "worker/service/training_attempt.h"

#include <utility>

#include "common/rpc/attempt_calls.h"
#include "worker/service/attempt_observer.h"
#include "worker/service/job_task.h"
#include "worker/service/stored_checkpoint.h"
#include "worker/service/warnings.h"
#include "worker/trainer.h"

namespace cleave {
namespace {

TrainerOptions TrainerOptionsOf(const AttemptCall& attempt) {
  const v1::Assignment& assignment = attempt.assignment;
  const TrainingPlan& training = attempt.job.training;
  const EvaluationPlan& evaluation = attempt.job.evaluation;
  std::optional<Stopwatch> halted;
  if (assignment.halted_seconds() > 0) {
    halted.emplace().Restart(assignment.halted_seconds() + attempt.since_start.seconds());
  }
  return {
      .model = attempt.job.model,
      .optimizer = training.optimizer,
      .steps = training.steps,
      .steps_per_epoch = training.steps_per_epoch,
      .epochs_per_validation = evaluation.epochs_per_validation,
      .metric = evaluation.metric,
      .patience = evaluation.patience,
      .steps_per_checkpoint = training.steps_per_checkpoint,
      .checkpoint_at_end = training.seconds_per_checkpoint > 0 || training.steps_per_checkpoint > 0,
      .pipelined = assignment.group() > 0,
      .exchanges_ahead = ExchangesAhead(assignment),
      .activation_budget = ActivationBudget(assignment),
      .pause_step = assignment.pause_step(),
      .halted = halted};
}

}  // namespace

void RunTraining(const AttemptContext& attempt, std::optional<Checkpoint> start) {
  LoadedPart& part = attempt.part;
  TrainerOptions options = TrainerOptionsOf(attempt);
  if (!start) {
    options.initial_weights = InstallEmbeddings(attempt.model, LearnedRows::Missing::kRandom, part);
  }
  std::optional<Embeddings> embeddings;
  if (options.model.learns_inputs) {
    embeddings.emplace(attempt.device, part.learned, part.features, options.optimizer,
                       attempt.assignment.has_memory()
                           ? attempt.assignment.memory().embedding_state_bytes()
                           : DeviceBudget::kUnlimited);
    if (start) RestoreEmbeddings(attempt.assignment, *start, attempt.watch.token(), *embeddings);
  }

  const auto [task, edge_splits] = MakeTask(attempt);
  const v1::Assignment annotated =
      edge_splits ? WithEdgeSplits(attempt.assignment, attempt.job.links->split_rule, *edge_splits)
                  : attempt.assignment;
  const WorkerContext worker{attempt.device,      attempt.collectives,
                             attempt.batches,     *task,
                             part.features,       embeddings ? &*embeddings : nullptr,
                             attempt.resources(), attempt.edges.timeline_or_null()};
  AttemptObserver observer(annotated, attempt);
  observer.Finish(Train(options, worker, observer, std::move(start)), worker.embeddings,
                  edge_splits);
}

}  // namespace cleave
