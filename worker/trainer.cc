#include "worker/trainer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <string>
#include <utility>

#include "common/graph/limits.h"
#include "common/graph/stopwatch.h"
#include "common/graph/waiting.h"
#include "worker/adam.h"

namespace cleave {
namespace {

// Requests travel as a sum, in which one to suspend outweighs every worker's for a checkpoint.
constexpr float kSuspendVote = kMaxWorkers + 1;

// A checkpoint holds at most 2 GiB, and with its model takes 20 bytes a weight.
constexpr int64_t kMostWeightsForExtras = 100'000'000;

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
        optimizer_(worker.device, model_.parameters(), options.learning_rate, options.weight_decay),
        loader_(worker.device),
        inference_(worker.device, model_, loader_, worker.features, worker.batches,
                   options.activation_budget),
        tallies_(MakePinnedAllocator(worker.device.processor())) {
    tallies_.Resize(std::ssize(queued_) * Parameters::kTallies);
    if (!options.initial_weights.empty()) model_.parameters().Import(options.initial_weights);
  }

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
    const int64_t last = options_.pause_step > 0 ? options_.pause_step : options_.steps;
    step_time_ = options_.halted.value_or(Stopwatch());
    const bool validated = !result_.validations.empty() && result_.validations.back().step == last;
    if (steps_done() == options_.steps && last > 0 && ValidationIsDue(last) && !validated)
      Validate();
    for (int64_t step = steps_done() + 1; step <= last && !OutOfPatience(); ++step) {
      Queue(step - 1);
      const int64_t every = options_.steps_per_checkpoint;
      const bool checkpoint = every > 0 && step % every == 0;
      const bool validation = ValidationIsDue(step);
      SettleUpTo(step - 1);
      if (!options_.pipelined || checkpoint || validation || votes_ > 0 || step == last) {
        SettleUpTo(step);
      }
      if (step == options_.steps && options_.epochs_per_validation > 0) CheckpointAtEnd();
      if (validation) {
        Validate();
        if (OutOfPatience()) {
          if (step < options_.steps) CheckpointAtEnd();
          break;
        }
        step_time_.Restart();
      }
      if (votes_ >= kSuspendVote) Suspend();
      if (std::exchange(votes_, 0) > 0 || checkpoint) SaveCheckpoint(/*last=*/false);
    }
    result_.paused = last < options_.steps && !OutOfPatience();
    if (result_.paused) {
      SaveCheckpoint(/*last=*/true);
      Predict();
    } else {
      Conclude();
    }
    worker_.collectives.Finish();
    return std::move(result_);
  }

 private:
  // A step that the device has been given.
  struct QueuedStep {
    StepCost cost;
    Stream::Event end;
  };

  int64_t steps_done() const { return std::ssize(result_.steps); }
  Matrix TalliesOf(int64_t step) {
    return {tallies_.data() + step % 2 * Parameters::kTallies, 1, Parameters::kTallies, 0};
  }

  // Adds the time that `work` takes to a stage, less what it spends in collectives.
  template <typename Work>
  void Time(StageSeconds& stages, double StageSeconds::* stage, Work work) {
    const double earlier = worker_.collectives.seconds();
    const Stopwatch stopwatch;
    work();
    const double exchange = worker_.collectives.seconds() - earlier;
    stages.*stage += stopwatch.seconds() - exchange;
    stages.exchange += exchange;
  }

  void Queue(int64_t step) {
    Device& device = worker_.device;
    Parameters& parameters = model_.parameters();
    QueuedStep& queued = queued_[step % 2];
    queued.cost = {};
    const int64_t earlier_bytes = model_.bytes_exchanged();
    device.Run(Fill{0, parameters.GradientsAndLoss()});
    device.Run(Fill{VoteFor(observer_.NextRequest()), parameters.Votes()});
    // The next piece takes this one's buffers.
    while (AddPiece(step, queued.cost)) device.stream()->Synchronize();
    queued.cost.counters.bytes_exchanged = model_.bytes_exchanged() - earlier_bytes;
    Time(queued.cost.stages, &StageSeconds::update, [&] {
      worker_.collectives.Sum(parameters.gradients_and_tallies());
      device.Run(optimizer_.UpdateOf(step));
      device.Run(GatherRows{SourceRows::Of(parameters.Tallies()), nullptr, 0, TalliesOf(step)});
      queued.end = device.stream()->RecordEvent();
    });
  }

  // Adds a piece's share to the gradients and the loss, and returns whether more follow.
  bool AddPiece(int64_t step, StepCost& cost) {
    const Batch* batch = nullptr;
    SourceRows features = {};
    Matrix gradient;
    Time(cost.stages, &StageSeconds::sampling, [&] { batch = &worker_.batches.NextTraining(); });
    Time(cost.stages, &StageSeconds::loading, [&] {
      features = loader_.Load(worker_.features, *batch, options_.pipelined ? step % 2 : 0);
    });
    Time(cost.stages, &StageSeconds::forward, [&] {
      const Matrix outputs = model_.Forward(*batch, features, Pass::kTraining, step);
      gradient = worker_.task.Loss(model_, *batch, outputs);
    });
    Time(cost.stages, &StageSeconds::backward,
         [&] { gradient = model_.Backward(*batch, gradient); });
    if (worker_.embeddings != nullptr) {
      Time(cost.stages, &StageSeconds::update,
           [&] { worker_.embeddings->Update(*batch, gradient, optimizer_.UpdateOf(step)); });
    }
    cost.counters.sampled_edges += batch->sampled_edges;
    cost.counters.feature_rows_loaded += batch->input_rows.size();
    cost.targets += batch->targets();
    return batch->more;
  }

  // Waits until `steps` are done, and records them.
  void SettleUpTo(int64_t steps) {
    for (int64_t step = steps_done(); step < steps; ++step) {
      QueuedStep& queued = queued_[step % 2];
      Time(queued.cost.stages, &StageSeconds::update,
           [&] { worker_.device.stream()->SynchronizeEvent(queued.end); });
      const float loss = TalliesOf(step).data[0];
      votes_ = std::max(votes_, TalliesOf(step).data[1]);
      if (!std::isfinite(loss)) ThrowDiverged("the loss", step + 1);
      result_.steps.push_back({loss, step_time_.seconds()});
      step_time_.Restart();
      result_.stages += queued.cost.stages;
      unsummed_[0] += queued.cost.counters.sampled_edges;
      unsummed_[1] += queued.cost.counters.feature_rows_loaded;
      unsummed_[2] += queued.cost.counters.bytes_exchanged;
      observer_.AfterStep(result_, queued.cost);
    }
  }

  void SumCounters() {
    worker_.collectives.Sum(unsummed_);
    result_.counters.sampled_edges += unsummed_[0];
    result_.counters.feature_rows_loaded += unsummed_[1];
    result_.counters.bytes_exchanged += unsummed_[2];
    unsummed_ = {};
  }

  void SaveCheckpoint(bool last) {
    if (worker_.embeddings != nullptr && std::exchange(saved_step_, steps_done()) != steps_done()) {
      observer_.KeepEmbeddings(steps_done(), *worker_.embeddings);
    }
    // This also waits until every worker has done that.
    SumCounters();
    if (observer_.KeepsCheckpoints()) {
      Checkpoint checkpoint{result_, model_.parameters().weights().ToHost(),
                            optimizer_.means().ToHost(), optimizer_.squares().ToHost(),
                            best_weights_};
      if (HasRoomToSpare()) {
        checkpoint.best_model =
            model_.parameters().Export(best_weights_.empty() ? checkpoint.weights : best_weights_);
      }
      observer_.Keep(std::move(checkpoint), last);
    }
  }

  bool HasRoomToSpare() { return model_.parameters().weights().size() <= kMostWeightsForExtras; }

  void CheckpointAtEnd() {
    if (options_.checkpoint_at_end && HasRoomToSpare()) SaveCheckpoint(/*last=*/true);
  }

  [[noreturn]] void Suspend() {
    SaveCheckpoint(/*last=*/true);
    worker_.collectives.Finish();
    throw Suspended(steps_done());
  }

  bool ValidationIsDue(int64_t steps) const {
    if (options_.epochs_per_validation == 0 || nothing_to_validate_) return false;
    return steps == options_.steps ||
           (steps % options_.steps_per_epoch == 0 &&
            steps / options_.steps_per_epoch % options_.epochs_per_validation == 0);
  }

  void Validate() {
    observer_.BeforeEvaluation(Activity::kValidating, result_);
    const Metrics metrics = Evaluate(BatchKind::kValidation).validation.metrics;
    nothing_to_validate_ = metrics.empty();
    if (nothing_to_validate_) return;
    if (!metrics.contains(options_.metric)) {
      throw std::invalid_argument("eval.metric " + options_.metric +
                                  " needs both positives and negatives in the validation split");
    }
    const double score = metrics.at(options_.metric);
    const auto best = BestValidation();
    const bool improved =
        best == result_.validations.end() ||
        (metric::IsError(options_.metric) ? score < best->score : score > best->score);
    result_.validations.push_back({steps_done(), score});
    if (improved) KeepAsBest();
  }

  void KeepAsBest() {
    result_.best_step = steps_done();
    best_weights_ = model_.parameters().weights().ToHost();
    if (worker_.embeddings != nullptr) worker_.embeddings->KeepAsBest();
  }

  // The end if there has been none.
  std::vector<ValidationRecord>::const_iterator BestValidation() const {
    return std::ranges::lower_bound(result_.validations, result_.best_step, {},
                                    &ValidationRecord::step);
  }

  bool OutOfPatience() const {
    if (result_.validations.empty()) return false;
    const int64_t since_best = result_.validations.end() - BestValidation() - 1;
    return options_.patience && since_best >= std::max(*options_.patience, int64_t{1});
  }

  Scores Evaluate(BatchKind targets) {
    inference_.Layerwise(targets, [&](const Computed& computed) {
      worker_.task.Count(computed.batch, computed.logits);
      if (targets == BatchKind::kValidation) return;
      inference_.ToHost(computed, /*with_embeddings=*/false,
                        std::bind_front(&TrainingObserver::Predicted, &observer_));
    });
    Scores scores =
        worker_.task.TakeScores(model_, targets == BatchKind::kValidation ? options_.metric : "");
    if (!scores.finite) ThrowDiverged("a logit", steps_done());
    observer_.AfterEvaluation();
    return scores;
  }

  void Conclude() {
    Parameters& parameters = model_.parameters();
    if (best_weights_.empty()) KeepAsBest();
    if (!std::ranges::all_of(best_weights_, [](float weight) { return std::isfinite(weight); })) {
      ThrowDiverged("a weight", result_.best_step);
    }
    result_.weights = parameters.Export(best_weights_);
    if (worker_.embeddings != nullptr) {
      std::ranges::move(worker_.embeddings->Export(worker_.collectives),
                        std::back_inserter(result_.weights));
      worker_.embeddings->UseBest();
    }
    if (options_.epochs_per_validation > 0) {
      parameters.weights().Assign(best_weights_);
      Predict();
    }
    SumCounters();
  }

  void Predict() {
    observer_.BeforeEvaluation(Activity::kPredicting, result_);
    const Stopwatch stopwatch;
    result_.scores = Evaluate(BatchKind::kPrediction);
    result_.prediction_seconds = stopwatch.seconds();
  }

  [[noreturn]] void ThrowDiverged(const std::string& what, int64_t step) {
    worker_.device.stream()->Synchronize();
    worker_.collectives.Finish();
    throw Diverged("training diverged: " + what + " is non-finite at step " + std::to_string(step) +
                   "; lower train.lr");
  }

  const TrainerOptions& options_;
  const WorkerContext& worker_;
  TrainingObserver& observer_;
  Model model_;
  Adam optimizer_;
  RowLoader loader_;
  Inference inference_;
  std::array<QueuedStep, 2> queued_;
  Array<float> tallies_;  // Of those steps, where the host can read them without a copy.
  float votes_ = 0;       // The largest of a step since the last checkpoint.
  TrainingResult result_;
  std::array<int64_t, 3> unsummed_ = {};  // This worker's counters since they were last summed.
  Stopwatch step_time_;

  int64_t saved_step_ = 0;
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
