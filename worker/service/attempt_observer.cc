#include "worker/service/attempt_observer.h"

#include <algorithm>

#include "common/job/model_file.h"
#include "common/rpc/bytes.h"
#include "worker/service/result_files.h"

namespace cleave {

AttemptObserver::AttemptObserver(const v1::Assignment& assignment, const TrainerOptions& options,
                                 grpc::ServerWriter<v1::TrainResponse>& writer, AttemptWatch& watch,
                                 WorkerMetrics& metrics)
    : assignment_(assignment),
      options_(options),
      writer_(writer),
      watch_(watch),
      metrics_(metrics),
      store_(assignment.store(), watch.token()) {
  if (leads()) checkpoints_.emplace(assignment, metrics.checkpoints, metrics.checkpointing);
}

void AttemptObserver::AfterStep(const History& so_far, const StepCost& cost) {
  const auto [loss, seconds] = so_far.steps.back();
  metrics_.steps.Increment();
  metrics_.step_seconds.Increment(seconds);
  metrics_.sampling.Increment(cost.stages.sampling);
  metrics_.exchange.Increment(cost.stages.exchange);
  metrics_.compute.Increment(std::max(0.0, seconds - cost.stages.sampling - cost.stages.exchange));
  metrics_.targets.Increment(cost.targets);
  metrics_.feature_rows.Increment(cost.counters.feature_rows_loaded);
  metrics_.exchanged_bytes.Increment(cost.counters.bytes_exchanged);
  metrics_.loss.Set(loss);
  watch_.NoteProgress();
  Report(Activity::kTraining, so_far);
  if (assignment_.reports_effort()) ReportEffort(cost.stages);
}

void AttemptObserver::ReportEffort(const StageSeconds& stages) {
  constexpr int kStepsPerReport = 2;
  // A sampler of one part among several also waits for the others.
  const double sampling = assignment_.layout().parts() == 1 ? stages.sampling : 0;
  const double own = stages.loading + stages.forward + stages.backward + stages.update;
  v1::Effort& effort = *effort_.mutable_effort();
  effort.set_steps(effort.steps() + 1);
  effort.set_seconds(effort.seconds() + own + stages.sampling + stages.exchange);
  effort.set_busy_seconds(effort.busy_seconds() + own + sampling);
  if (effort.steps() % kStepsPerReport == 0) writer_.Write(effort_);
}

void AttemptObserver::BeforeEvaluation(Activity activity, const History& so_far) {
  Report(activity, so_far);
  evaluating_.Restart();
}

void AttemptObserver::AfterEvaluation() { metrics_.evaluation.Increment(evaluating_.seconds()); }

void AttemptObserver::Predicted(std::span<const int64_t> vertices, std::span<const float> logits) {
  if (!results_) results_.emplace(store_, assignment_);
  results_->AddPredictions(vertices, logits);
}

Request AttemptObserver::NextRequest() {
  if (!leads()) return Request::kNone;
  checkpoints_->Check();
  if (watch_.suspension_wanted()) return Request::kSuspend;
  const int64_t interval = assignment_.config().train().checkpoint_seconds();
  return interval > 0 && since_checkpoint_.seconds() >= interval ? Request::kCheckpoint
                                                                 : Request::kNone;
}

void AttemptObserver::KeepEmbeddings(int64_t step, Embeddings& embeddings) {
  store_.WriteEmbeddings(assignment_.attempt(), step, [&](const StoreClient::TakeBytes& send) {
    embeddings.Save([&](std::span<const float> records) { send(AsBytes(records)); });
  });
}

void AttemptObserver::Keep(Checkpoint&& checkpoint, bool last) {
  since_checkpoint_.Restart();
  v1::TrainResponse response = Describe(checkpoint);
  checkpoints_->Add(std::move(checkpoint));
  if (!last) return;
  checkpoints_->Flush(watch_.token());
  response.mutable_progress()->set_checkpoint_step(checkpoints_->durable_step());
  writer_.Write(response);
}

void AttemptObserver::Finish(TrainingResult result,
                             const std::optional<EdgeSplitCounts>& edge_splits) {
  if (!results_) results_.emplace(store_, assignment_);
  if (leads() && !result.paused) {
    const v1::Dataset& dataset = assignment_.dataset();
    NoteDataset(result.weights, assignment_.config(), dataset);
    results_->Finish(
        EncodeSafetensors(result.weights, dataset.has_encoders() ? &dataset.encoders() : nullptr),
        EncodeReport(result, assignment_, edge_splits));
  } else {
    results_->Finish("", "");
  }
  if (!leads()) return;
  v1::TrainResponse response = Describe(result);
  response.set_paused(result.paused);
  v1::Progress& progress = *response.mutable_progress();
  const Scores& scores = result.scores;
  for (const auto& [name, value] : scores.validation.metrics) {
    if (name == metric::kAccuracy) progress.set_val_accuracy(value);
    if (name == options_.metric) progress.set_val_score(value);
  }
  for (const auto& [name, value] : result.paused ? Metrics() : scores.test.metrics) {
    if (name == metric::kAccuracy) progress.set_test_accuracy(value);
    if (name == options_.metric) progress.set_test_score(value);
  }
  writer_.Write(response);
}

void AttemptObserver::Report(Activity activity, const History& so_far) {
  if (!leads() || (activity == activity_ && since_report_.seconds() < 0.1)) return;
  activity_ = activity;
  since_report_.Restart();
  writer_.Write(Describe(so_far));
}

v1::TrainResponse AttemptObserver::Describe(const History& so_far) const {
  v1::TrainResponse response;
  response.set_activity(activity_ == Activity::kValidating   ? "validating"
                        : activity_ == Activity::kPredicting ? "predicting"
                                                             : "training");
  v1::Progress& progress = *response.mutable_progress();
  const int64_t step = std::ssize(so_far.steps);
  progress.set_step(step);
  progress.set_total_steps(options_.steps);
  progress.set_epoch((step + options_.steps_per_epoch - 1) / options_.steps_per_epoch);
  progress.set_checkpoint_step(checkpoints_->durable_step());
  progress.set_resumed_step(assignment_.first_step());
  *progress.mutable_decisions() = assignment_.decisions();
  if (step > 0) progress.set_loss(so_far.steps.back().loss);
  if (so_far.validations.empty()) return response;
  progress.set_val_score(so_far.validations.back().score);
  if (options_.metric == metric::kAccuracy) progress.set_val_accuracy(progress.val_score());
  return response;
}

}  // namespace cleave
