#include "worker/trainer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "common/graph/limits.h"
#include "common/graph/stopwatch.h"
#include "common/graph/waiting.h"
#include "worker/adam.h"

namespace cleave {
namespace {

// Requests travel as a sum, in which one to suspend outweighs every worker's for a checkpoint.
constexpr float kSuspendVote = kMaxWorkers + 1;

float VoteFor(Request request) {
  if (request == Request::kSuspend) return kSuspendVote;
  return request == Request::kCheckpoint ? 1 : 0;
}

class Trainer {
 public:
  Trainer(const TrainerOptions& options, const WorkerContext& worker, TrainingObserver& observer)
      : options_(options),
        worker_(worker),
        observer_(observer),
        model_(options.model, worker.device, worker.collectives),
        optimizer_(worker.device, model_.parameters(), options.learning_rate,
                   options.weight_decay) {}

  void Restore(Checkpoint checkpoint) {
    Array<float>& weights = model_.parameters().weights();
    for (const auto* values : {&checkpoint.weights, &checkpoint.means, &checkpoint.squares}) {
      if (std::ssize(*values) != weights.size())
        throw std::runtime_error("the checkpoint does not fit the model");
    }
    weights.Assign(checkpoint.weights);
    optimizer_.means().Assign(checkpoint.means);
    optimizer_.squares().Assign(checkpoint.squares);
    best_weights_ = std::move(checkpoint.best_weights);
    static_cast<History&>(result_) = std::move(checkpoint);
  }

  TrainingResult Run() && {
    step_time_.Restart();
    while (steps_done() < options_.steps) {
      const float votes = Step();
      if (ValidationIsDue()) {
        Validate();
        if (OutOfPatience()) break;
        step_time_.Restart();
      }
      const int64_t every = options_.steps_per_checkpoint;
      if (votes > 0 || (every > 0 && steps_done() % every == 0))
        SaveCheckpoint(votes >= kSuspendVote);
    }
    validation_batch_.reset();
    Conclude();
    return std::move(result_);
  }

 private:
  int64_t steps_done() const { return std::ssize(result_.steps); }

  // Returns the workers' votes.
  float Step() {
    const int64_t step = steps_done();
    Parameters& parameters = model_.parameters();
    Memory& memory = *worker_.device.memory();
    const float vote = VoteFor(observer_.NextRequest());
    memory.CopyIn(parameters.Votes().data, &vote, sizeof(vote));
    const double earlier_exchange = worker_.collectives.seconds();
    const int64_t earlier_bytes = model_.bytes_exchanged();

    const Stopwatch waited;
    const Batch& batch = worker_.batches.NextTraining();
    const double sampling_seconds = waited.seconds();
    const Matrix logits = model_.Forward(batch, worker_.features, Pass::kTraining, step);
    model_.Backward(batch, worker_.task.Loss(batch, logits, parameters.Loss()));
    worker_.collectives.Sum(parameters.gradients_and_tallies());
    optimizer_.Update(step);

    // This also waits for a GPU to finish with the batch, which the next step gives back.
    std::array<float, Parameters::kTallies> tallies = {};
    memory.CopyOut(tallies.data(), parameters.Tallies().data, sizeof(tallies));
    const auto [loss, votes] = tallies;
    if (!std::isfinite(loss)) ThrowDiverged("the loss", step + 1);
    result_.steps.push_back({loss, step_time_.seconds()});
    step_time_.Restart();

    const StepCost cost{
        {batch.sampled_edges, batch.input_rows.size(), model_.bytes_exchanged() - earlier_bytes},
        batch.targets(),
        sampling_seconds,
        worker_.collectives.seconds() - earlier_exchange};
    unsummed_[0] += cost.counters.sampled_edges;
    unsummed_[1] += cost.counters.feature_rows_loaded;
    unsummed_[2] += cost.counters.bytes_exchanged;
    observer_.AfterStep(result_, cost);
    return votes;
  }

  void SumCounters() {
    worker_.collectives.Sum(unsummed_);
    result_.counters.sampled_edges += unsummed_[0];
    result_.counters.feature_rows_loaded += unsummed_[1];
    result_.counters.bytes_exchanged += unsummed_[2];
    unsummed_ = {};
  }

  void SaveCheckpoint(bool suspend) {
    SumCounters();
    if (observer_.KeepsCheckpoints()) {
      observer_.Keep({result_, model_.parameters().weights().ToHost(), optimizer_.means().ToHost(),
                      optimizer_.squares().ToHost(), best_weights_},
                     suspend);
    }
    if (!suspend) return;
    worker_.collectives.Finish();
    throw Suspended("suspended at step " + std::to_string(steps_done()));
  }

  bool ValidationIsDue() const {
    if (options_.epochs_per_validation == 0 || nothing_to_validate_) return false;
    return steps_done() == options_.steps ||
           (steps_done() % options_.steps_per_epoch == 0 &&
            steps_done() / options_.steps_per_epoch % options_.epochs_per_validation == 0);
  }

  void Validate() {
    observer_.BeforeEvaluation(Activity::kValidating, result_);
    if (!validation_batch_) validation_batch_ = worker_.batches.Evaluation(BatchKind::kValidation);
    const std::optional<double> accuracy = Evaluate(*validation_batch_).validation_accuracy;
    nothing_to_validate_ = !accuracy;
    if (!accuracy) return;
    const auto best = BestValidation();
    const bool improved = best == result_.validations.end() || *accuracy > best->accuracy;
    result_.validations.push_back({steps_done(), *accuracy});
    if (!improved) return;
    result_.best_step = steps_done();
    best_weights_ = model_.parameters().weights().ToHost();
  }

  // The end if there has been none.
  std::vector<ValidationRecord>::const_iterator BestValidation() const {
    return std::ranges::lower_bound(result_.validations, result_.best_step, {},
                                    &ValidationRecord::step);
  }

  bool OutOfPatience() const {
    const int64_t since_best = result_.validations.end() - BestValidation() - 1;
    return options_.patience && since_best >= std::max(*options_.patience, int64_t{1});
  }

  Predictions Evaluate(const Batch& batch) {
    const Matrix logits = model_.Forward(batch, worker_.features, Pass::kEvaluation);
    Predictions predictions = worker_.task.Score(batch, logits, worker_.collectives);
    if (!predictions.finite) ThrowDiverged("a logit", steps_done());
    observer_.AfterEvaluation();
    return predictions;
  }

  void Conclude() {
    Parameters& parameters = model_.parameters();
    if (best_weights_.empty()) {
      result_.best_step = steps_done();
      best_weights_ = parameters.weights().ToHost();
    }
    if (!std::ranges::all_of(best_weights_, [](float weight) { return std::isfinite(weight); })) {
      ThrowDiverged("a weight", result_.best_step);
    }
    result_.weights = parameters.Export(best_weights_);
    if (options_.epochs_per_validation > 0) {
      observer_.BeforeEvaluation(Activity::kPredicting, result_);
      parameters.weights().Assign(best_weights_);
      result_.predictions = Evaluate(worker_.batches.Evaluation(BatchKind::kPrediction));
    }
    SumCounters();
    worker_.collectives.Finish();
  }

  [[noreturn]] void ThrowDiverged(const std::string& what, int64_t step) {
    worker_.collectives.Finish();
    throw Diverged("training diverged: " + what + " is non-finite at step " + std::to_string(step) +
                   "; lower train.lr, or scale the features down");
  }

  const TrainerOptions& options_;
  const WorkerContext& worker_;
  TrainingObserver& observer_;
  Model model_;
  Adam optimizer_;
  TrainingResult result_;
  std::array<int64_t, 3> unsummed_ = {};  // This worker's counters since they were last summed.
  Stopwatch step_time_;

  std::optional<Batch> validation_batch_;
  bool nothing_to_validate_ = false;
  std::vector<float> best_weights_;
};

}  // namespace

TrainingResult Train(const TrainerOptions& options, const WorkerContext& worker,
                     TrainingObserver& observer, std::optional<Checkpoint> start) {
  Trainer trainer(options, worker, observer);
  if (start) trainer.Restore(*std::move(start));
  return std::move(trainer).Run();
}

}  // namespace cleave
