#include "worker/trainer.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <string>

#include "worker/adam.h"

namespace cleave {
namespace {

using Clock = std::chrono::steady_clock;

class Trainer {
 public:
  Trainer(const TrainerOptions& options, const WorkerContext& worker,
          const TrainingObserver& observe)
      : options_(options),
        worker_(worker),
        observe_(observe),
        model_(options.model, worker.device, worker.collectives),
        optimizer_(worker.device, model_.parameters(), options.learning_rate,
                   options.weight_decay) {}

  TrainingResult Run() && {
    auto step_start = Clock::now();
    while (steps_done() < options_.steps) {
      const float loss = Step();
      const auto step_end = Clock::now();
      result_.steps.push_back({loss, std::chrono::duration<double>(step_end - step_start).count()});
      step_start = step_end;
      observe_(Activity::kTraining, result_);
      if (!ValidationIsDue()) continue;
      Validate();
      if (OutOfPatience()) break;
      step_start = Clock::now();
    }
    validation_batch_.reset();
    Conclude();
    return std::move(result_);
  }

 private:
  int64_t steps_done() const { return std::ssize(result_.steps); }

  float Step() {
    const int64_t step = steps_done();
    Parameters& parameters = model_.parameters();
    const Batch& batch = worker_.batches.NextTraining();
    const Matrix logits = model_.Forward(batch, worker_.features, Pass::kTraining, step);
    model_.Backward(batch, worker_.task.Loss(batch, logits, parameters.Loss()));
    worker_.collectives.Sum(parameters.gradients_and_loss());
    optimizer_.Update(step);
    result_.counters.sampled_edges += batch.sampled_edges;
    result_.counters.feature_rows_loaded += batch.input_rows.size();

    // This also waits for a GPU to finish with the batch, which the next step gives back.
    float loss = 0;
    worker_.device.memory()->CopyOut(&loss, parameters.Loss().data, sizeof(loss));
    if (!std::isfinite(loss)) ThrowDiverged("the loss", step + 1);
    return loss;
  }

  bool ValidationIsDue() const {
    if (options_.epochs_per_validation == 0 || nothing_to_validate_) return false;
    return steps_done() == options_.steps ||
           (steps_done() % options_.steps_per_epoch == 0 &&
            steps_done() / options_.steps_per_epoch % options_.epochs_per_validation == 0);
  }

  void Validate() {
    observe_(Activity::kValidating, result_);
    if (!validation_batch_) validation_batch_ = worker_.batches.Evaluation(BatchKind::kValidation);
    const std::optional<double> accuracy = Evaluate(*validation_batch_).validation_accuracy;
    nothing_to_validate_ = !accuracy;
    if (!accuracy) return;
    result_.validations.push_back({steps_done(), *accuracy});
    if (*accuracy <= best_accuracy_) {
      ++validations_since_best_;
      return;
    }
    best_accuracy_ = *accuracy;
    validations_since_best_ = 0;
    result_.best_step = steps_done();
    best_weights_ = model_.parameters().weights().ToHost();
  }

  bool OutOfPatience() const {
    return options_.patience && validations_since_best_ >= std::max(*options_.patience, int64_t{1});
  }

  Predictions Evaluate(const Batch& batch) {
    const Matrix logits = model_.Forward(batch, worker_.features, Pass::kEvaluation);
    Predictions predictions = worker_.task.Score(batch, logits, worker_.collectives);
    if (!predictions.finite) ThrowDiverged("a logit", steps_done());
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
      observe_(Activity::kPredicting, result_);
      parameters.weights().Assign(best_weights_);
      result_.predictions = Evaluate(worker_.batches.Evaluation(BatchKind::kPrediction));
    }
    std::array totals = {result_.counters.sampled_edges, result_.counters.feature_rows_loaded,
                         model_.bytes_exchanged()};
    worker_.collectives.Sum(totals);
    result_.counters = {totals[0], totals[1], totals[2]};
    worker_.collectives.Finish();
  }

  [[noreturn]] void ThrowDiverged(const std::string& what, int64_t step) {
    worker_.collectives.Finish();
    throw Diverged("training diverged: " + what + " is non-finite at step " + std::to_string(step) +
                   "; lower train.lr, or scale the features down");
  }

  const TrainerOptions& options_;
  const WorkerContext& worker_;
  const TrainingObserver& observe_;
  Model model_;
  Adam optimizer_;
  TrainingResult result_;

  std::optional<Batch> validation_batch_;
  bool nothing_to_validate_ = false;
  double best_accuracy_ = -1;
  int64_t validations_since_best_ = 0;
  std::vector<float> best_weights_;
};

}  // namespace

TrainingResult Train(const TrainerOptions& options, const WorkerContext& worker,
                     const TrainingObserver& observe) {
  return Trainer(options, worker, observe).Run();
}

}  // namespace cleave
