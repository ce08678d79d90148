#include "worker/trainer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <iterator>
#include <memory>
#include <string>
#include <utility>

#include "common/graph/limits.h"
#include "common/graph/stopwatch.h"
#include "common/graph/waiting.h"
#include "worker/gradient_clipping.h"
#include "worker/input_exchange.h"
#include "worker/optimizer.h"

namespace cleave {
namespace {

// Requests travel as a sum, in which one to suspend outweighs every worker's for a checkpoint.
constexpr float kSuspendVote = kMaxWorkers + 1;

float VoteFor(Request request) {
  if (request == Request::kSuspend) return kSuspendVote;
  return request == Request::kCheckpoint ? 1 : 0;
}

// The methods are in the order in which a job reaches them. `step` counts from 0, so step n begins
// when n `steps` are done.
class Trainer {
 public:
  Trainer(const TrainerOptions& options, const WorkerContext& worker, TrainingObserver& observer)
      : options_(options),
        worker_(worker),
        observer_(observer),
        last_step_(options.pause_step > 0 ? options.pause_step : options.steps),
        model_(options.model, worker.device, worker.collectives, worker.resources),
        parameters_(model_.parameters()),
        optimizer_(MakeOptimizer(options.optimizer, trained_count(), worker.device)),
        clipping_(options.optimizer.clip_norm, worker.device, parameters_),
        loader_(worker.device),
        inference_(worker.device, model_, loader_, worker.features, worker.batches,
                   options.activation_budget),
        tallies_(MakePinnedAllocator(worker.device.processor())) {
    tallies_.Resize(kStepsInFlight * Parameters::kTallies);
    if (!options.initial_weights.empty()) parameters_.Import(options.initial_weights);
    if (options.exchanges_ahead && model_.ReadsFixedInputs()) {
      input_exchange_.emplace(worker.device, worker.collectives);
    }
    if (worker.timeline == nullptr) return;
    inference_.FollowTimeline(*worker.timeline, worker.collectives);
    accumulates_ = !worker.task.EmbedsInTime(inference_);
  }

  void Restore(Checkpoint checkpoint) {
    const auto required = [&](const std::string& name, int64_t size) -> const std::vector<float>& {
      const std::vector<float>& values = checkpoint.tensors[name];
      if (std::ssize(values) == size) return values;
      throw std::runtime_error("the checkpoint does not fit the model");
    };
    parameters_.weights().Assign(required(Checkpoint::kWeights, weight_count()));
    for (int state = 0; const std::string_view name : optimizer_->state_names()) {
      optimizer_->WriteState(state++, required(Checkpoint::OptimizerTensor(name), trained_count()));
    }
    best_weights_ = std::move(checkpoint.tensors[Checkpoint::kBestWeights]);
    static_cast<History&>(result_) = std::move(checkpoint);
  }

  TrainingResult Run() && {
    step_time_ = options_.halted.value_or(Stopwatch());
    if (ResumedBeforeLastValidation()) Validate();
    for (int64_t step = steps_done(); step < last_step_ && !OutOfPatience(); ++step) {
      QueueStep(step);
      AwaitSteps(step);
      if (!CanQueueAhead(step + 1)) AwaitSteps(step + 1);
      BetweenSteps(step + 1);
    }
    result_.paused = last_step_ < options_.steps && !OutOfPatience();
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
  // With pipelining, the device has one step while the next is queued.
  static constexpr int64_t kStepsInFlight = 2;

  struct QueuedStep {
    StepCost cost;
    Event end;
  };

  struct Inputs {
    const Batch* batch = nullptr;
    SourceRows features = {};
  };

  int64_t steps_done() const { return std::ssize(result_.steps); }
  int64_t weight_count() const { return parameters_.weights().size(); }
  int64_t trained_count() const { return parameters_.trained_size(); }

  // The checkpoint at the end of a job is taken before its last validation.
  bool ResumedBeforeLastValidation() const {
    const bool validated =
        !result_.validations.empty() && result_.validations.back().step == last_step_;
    return steps_done() == options_.steps && last_step_ > 0 && ValidationIsDue(last_step_) &&
           !validated;
  }

  // Gives the device a whole step: zero the gradients, forward and backward for each micro-batch,
  // all-reduce, and update.
  void QueueStep(int64_t step) {
    Device& device = worker_.device;
    QueuedStep& queued = queued_[step % kStepsInFlight];
    queued.cost = {};
    const int64_t earlier_bytes = model_.bytes_exchanged();
    device.Run(Fill{0, parameters_.GradientsAndLoss()});
    device.Run(Fill{VoteFor(observer_.NextRequest()), parameters_.Votes()});
    // The next micro-batch takes this one's buffers.
    while (QueueMicroBatch(step, queued.cost)) device.stream()->Synchronize();
    queued.cost.counters.bytes_exchanged += model_.bytes_exchanged() - earlier_bytes;
    Time(queued.cost.stages, &StageSeconds::update, [&] {
      Array<float>& gradients = parameters_.gradients_and_tallies();
      clipping_.Measure(embeddings_gradient_);
      worker_.collectives.AllReduce(gradients);
      clipping_.Clip(embeddings_gradient_.values);
      if (worker_.embeddings != nullptr) worker_.embeddings->Update(embeddings_gradient_, step);
      optimizer_->Step(step, gradients.data(), parameters_.weights().data());
      device.Run(GatherRows{SourceRows::Of(parameters_.Tallies()), nullptr, 0, TalliesOf(step)});
      queued.end = device.stream()->RecordEvent();
    });
  }

  // Adds a micro-batch's share to the gradients and the loss, and returns whether more follow.
  bool QueueMicroBatch(int64_t step, StepCost& cost) {
    const Inputs inputs =
        input_exchange_ ? TakeExchangedInputs(*input_exchange_, step, cost) : Load(step, cost);
    const Batch* const batch = inputs.batch;
    Matrix gradient;
    Time(cost.stages, &StageSeconds::forward, [&] {
      const auto forward = input_exchange_ ? &Model::ForwardFromSources : &Model::Forward;
      const Matrix outputs = (model_.*forward)(*batch, inputs.features, Pass::kTraining, step);
      gradient = worker_.task.Loss(model_, *batch, outputs);
    });
    Time(cost.stages, &StageSeconds::backward,
         [&] { gradient = model_.Backward(*batch, gradient); });
    if (worker_.embeddings != nullptr) {
      embeddings_gradient_ = worker_.embeddings->GradientOf(*batch, gradient);
    }
    cost.counters.sampled_edges += batch->sampled_edges;
    cost.counters.feature_rows_loaded += batch->input_rows.size();
    cost.targets += batch->targets();
    return batch->more;
  }

  // The next batch, which is for `step`, and the rows of its local sources.
  Inputs Load(int64_t step, StepCost& cost) {
    Inputs inputs;
    Time(cost.stages, &StageSeconds::sampling,
         [&] { inputs.batch = &worker_.batches.NextTraining(); });
    Time(cost.stages, &StageSeconds::loading, [&] {
      const int64_t buffer = options_.pipelined || input_exchange_ ? step % kStepsInFlight : 0;
      inputs.features = loader_.Load(worker_.features, *inputs.batch, buffer);
    });
    return inputs;
  }

  // The step's batch and the rows of all its sources. It starts the exchange for the step after,
  // unless a validation comes first, which would overwrite the loader's buffers.
  Inputs TakeExchangedInputs(InputExchange& exchange, int64_t step, StepCost& cost) {
    const auto start = [&](int64_t of_step) {
      const Inputs local = Load(of_step, cost);
      exchanged_batch_ = local.batch;
      Time(cost.stages, &StageSeconds::loading,
           [&] { exchange.Start(local.batch->Of(0), local.features); });
    };
    if (exchanged_batch_ == nullptr) start(step);
    Inputs inputs{std::exchange(exchanged_batch_, nullptr)};
    Time(cost.stages, &StageSeconds::loading,
         [&] { inputs.features = exchange.Finish(cost.counters.bytes_exchanged); });
    if (step + 1 < last_step_ && !ValidationIsDue(step + 1)) start(step + 1);
    return inputs;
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

  Matrix TalliesOf(int64_t step) {
    constexpr int64_t kTallies = Parameters::kTallies;
    return {tallies_.data() + step % kStepsInFlight * kTallies, 1, kTallies, 0};
  }

  // Waits until the device has finished that many steps, and records those that are new.
  void AwaitSteps(int64_t steps) {
    for (int64_t step = steps_done(); step < steps; ++step) {
      QueuedStep& queued = queued_[step % kStepsInFlight];
      Time(queued.cost.stages, &StageSeconds::update,
           [&] { worker_.device.stream()->SynchronizeEvent(queued.end); });
      const float loss = TalliesOf(step).data[Parameters::kLoss];
      votes_ = std::max(votes_, TalliesOf(step).data[Parameters::kVotes]);
      if (!std::isfinite(loss)) ThrowDiverged("the loss", step + 1);
      result_.steps.push_back({loss, step_time_.seconds()});
      step_time_.Restart();
      result_.stages += queued.cost.stages;
      unreduced_ += queued.cost.counters;
      observer_.AfterStep(result_, queued.cost);
    }
  }

  // Whether the next step may be queued while the device is still on the last of `steps`. It may
  // not if anything in between needs the weights.
  bool CanQueueAhead(int64_t steps) const {
    return options_.pipelined && !CheckpointIsDue(steps) && !ValidationIsDue(steps) &&
           votes_ == 0 && steps != last_step_;
  }

  bool CheckpointIsDue(int64_t steps) const {
    return options_.steps_per_checkpoint > 0 && steps % options_.steps_per_checkpoint == 0;
  }

  bool ValidationIsDue(int64_t steps) const {
    if (options_.epochs_per_validation == 0 || nothing_to_validate_) return false;
    return steps == options_.steps ||
           (steps % options_.steps_per_epoch == 0 &&
            steps / options_.steps_per_epoch % options_.epochs_per_validation == 0);
  }

  // Validates, checkpoints or suspends, as is due after that many steps.
  void BetweenSteps(int64_t steps) {
    if (steps == options_.steps && options_.epochs_per_validation > 0) CheckpointAtEnd();
    if (ValidationIsDue(steps)) {
      Validate();
      if (OutOfPatience()) {
        if (steps < options_.steps) CheckpointAtEnd();
        return;
      }
      step_time_.Restart();
    }
    if (votes_ >= kSuspendVote) Suspend();
    if (std::exchange(votes_, 0) > 0 || CheckpointIsDue(steps)) SaveCheckpoint(/*last=*/false);
  }

  void Validate() {
    observer_.BeforeEvaluation(Activity::kValidating, result_);
    // If the score is still rising, the last weights will probably be those that predict.
    const bool improving =
        result_.validations.empty() || result_.validations.back().step == result_.best_step;
    if (steps_done() == options_.steps && improving) inference_.ValidateOnAllTargets();
    const Stopwatch stopwatch;
    const Metrics metrics = Evaluate(BatchKind::kValidation).validation.metrics;
    validation_seconds_ = stopwatch.seconds();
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

  Scores Evaluate(BatchKind targets) {
    const TakeRows predicted = std::bind_front(&TrainingObserver::Predicted, &observer_);
    const bool predicts = targets != BatchKind::kValidation;
    const auto take = [&](const TargetOutputs& outputs) {
      if (accumulates_) worker_.task.Accumulate(outputs.batch, outputs.logits);
      if (!predicts || options_.model.edge_decoder) return;
      inference_.ToHost(outputs, /*with_embeddings=*/false, predicted);
    };
    if (accumulates_ || predicts) inference_.Layerwise(targets, take);
    if (predicts) worker_.task.PredictEdges(model_, predicted);
    Scores scores = worker_.task.TakeScores(model_, predicts ? "" : options_.metric);
    if (!scores.finite) ThrowDiverged("a logit", steps_done());
    observer_.AfterEvaluation();
    return scores;
  }

  // The end if there has been none.
  std::vector<ValidationRecord>::const_iterator BestValidation() const {
    return std::ranges::lower_bound(result_.validations, result_.best_step, {},
                                    &ValidationRecord::step);
  }

  void KeepAsBest() {
    result_.best_step = steps_done();
    best_weights_ = parameters_.weights().ToHost();
    if (worker_.embeddings != nullptr) worker_.embeddings->KeepAsBest();
  }

  bool OutOfPatience() const {
    if (result_.validations.empty()) return false;
    const int64_t since_best = result_.validations.end() - BestValidation() - 1;
    return options_.patience && since_best >= std::max(*options_.patience, int64_t{1});
  }

  void CheckpointAtEnd() {
    if (options_.checkpoint_at_end && CheckpointFitsWithModel()) SaveCheckpoint(/*last=*/true);
  }

  [[noreturn]] void Suspend() {
    SaveCheckpoint(/*last=*/true);
    worker_.collectives.Finish();
    throw Suspended(steps_done());
  }

  void SaveCheckpoint(bool last) {
    if (worker_.embeddings != nullptr && std::exchange(saved_step_, steps_done()) != steps_done()) {
      observer_.SaveEmbeddings(steps_done(), *worker_.embeddings);
    }
    // This also waits until every worker has saved its embeddings, and shows that none has failed.
    AllReduceCounters();
    if (observer_.SavesCheckpoints()) observer_.SaveCheckpoint(MakeCheckpoint(), last);
  }

  Checkpoint MakeCheckpoint() {
    Checkpoint checkpoint{result_};
    StateTensors& tensors = checkpoint.tensors;
    tensors[Checkpoint::kWeights] = parameters_.weights().ToHost();
    for (int state = 0; const std::string_view name : optimizer_->state_names()) {
      tensors[Checkpoint::OptimizerTensor(name)] =
          optimizer_->ReadState(state++, 0, trained_count());
    }
    if (!best_weights_.empty()) tensors[Checkpoint::kBestWeights] = best_weights_;
    if (CheckpointFitsWithModel()) {
      checkpoint.best_model =
          parameters_.Export(best_weights_.empty() ? tensors[Checkpoint::kWeights] : best_weights_);
    }
    return checkpoint;
  }

  bool CheckpointFitsWithModel() const {
    // A protobuf message holds under 2 GiB, of which this leaves some for the history.
    constexpr int64_t kMostTensorBytes = 2'000'000'000;
    constexpr int64_t kCopiesOfWeights = 3;  // The latest, the best, and the model's file.
    const int64_t tensors = kCopiesOfWeights + std::ssize(optimizer_->state_names());
    return tensors * weight_count() * int64_t{sizeof(float)} <= kMostTensorBytes;
  }

  void AllReduceCounters() {
    const auto [edges, rows, bytes] = std::exchange(unreduced_, {});
    std::array totals = {edges, rows, bytes};
    worker_.collectives.AllReduce(totals);
    result_.counters += {totals[0], totals[1], totals[2]};
  }

  // Exports the best weights, and predicts with them.
  void Conclude() {
    if (best_weights_.empty()) KeepAsBest();
    if (!std::ranges::all_of(best_weights_, [](float weight) { return std::isfinite(weight); })) {
      ThrowDiverged("a weight", result_.best_step);
    }
    result_.weights = parameters_.Export(best_weights_);
    if (worker_.embeddings != nullptr) worker_.embeddings->UseBest();
    if (options_.epochs_per_validation > 0) {
      parameters_.weights().Assign(best_weights_);
      const bool reuses = result_.best_step == steps_done() && inference_.ReuseValidation();
      Predict();
      if (reuses) result_.prediction_seconds += validation_seconds_;
    }
    AllReduceCounters();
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
  const int64_t last_step_;  // How many steps are done at the job's end, or at its pause.
  Model model_;
  Parameters& parameters_;
  const std::unique_ptr<Optimizer> optimizer_;
  GradientClipping clipping_;
  SparseGradient embeddings_gradient_ = {};  // Of the latest batch.
  RowLoader loader_;
  Inference inference_;
  std::optional<InputExchange> input_exchange_;
  const Batch* exchanged_batch_ = nullptr;  // The one whose inputs are on their way, if any.

  std::array<QueuedStep, kStepsInFlight> queued_;
  Array<float> tallies_;  // Of those steps, where the host can read them without a copy.
  float votes_ = 0;       // The largest sum of any step since the last checkpoint.
  Counters unreduced_;    // This worker's, since they were last summed over all workers.
  Stopwatch step_time_;

  TrainingResult result_;
  std::vector<float> best_weights_;  // Empty before the first validation.
  int64_t saved_step_ = 0;           // When the embeddings were last saved.
  double validation_seconds_ = 0;    // Of the latest.
  bool nothing_to_validate_ = false;
  bool accumulates_ = true;  // Whether the task takes an evaluation's outputs.
};

}  // namespace

TrainingResult Train(const TrainerOptions& options, const WorkerContext& worker,
                     TrainingObserver& observer, std::optional<Checkpoint> start) {
  Trainer trainer(options, worker, observer);
  if (start) trainer.Restore(*std::move(start));
  return std::move(trainer).Run();
}

}  // namespace cleave
