#include "worker/service/attempt_observer.h"

#include <algorithm>

#include "common/job/model_files/weights.h"
#include "common/rpc/bytes.h"
#include "worker/service/result_files.h"

namespace cleave {
namespace {

// As TrainResponse.activity spells it.
const char* ActivityName(std::optional<Activity> activity) {
  if (activity == Activity::kValidating) return "validating";
  return activity == Activity::kPredicting ? "predicting" : "training";
}

// A paused job will go on training, so its test scores are withheld.
void SetFinalScores(const TrainingResult& result, const std::string& job_metric,
                    v1::Progress& progress) {
  for (const auto& [name, value] : result.scores.validation.metrics) {
    if (name == metric::kAccuracy) progress.set_val_accuracy(value);
    if (name == job_metric) progress.set_val_score(value);
  }
  if (result.paused) return;
  for (const auto& [name, value] : result.scores.test.metrics) {
    if (name == metric::kAccuracy) progress.set_test_accuracy(value);
    if (name == job_metric) progress.set_test_score(value);
  }
}

}  // namespace

AttemptObserver::AttemptObserver(const v1::Assignment& assignment, const AttemptCall& call)
    : assignment_(assignment),
      job_(call.job),
      writer_(call.writer),
      watch_(call.watch),
      metrics_(call.metrics),
      store_(assignment.store(), watch_.token()) {
  if (leads()) checkpoints_.emplace(assignment, job_, metrics_.checkpoints, metrics_.checkpointing);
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
  // With several parts, a sampler also waits for its peers, so its time is not this rank's work.
  const double sampling = job_.parallel.parts == 1 ? stages.sampling : 0;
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
  if (!results_) {
    results_.emplace(store_, assignment_, job_);
    // Edges, and targets in time, come in other orders.
    if (!job_.labels_edges() && !job_.sampling.temporal && !job_.has_target_table) {
      results_->PromiseAscending();
    }
  }
  results_->AddPredictions(vertices, logits);
}

Request AttemptObserver::NextRequest() {
  if (!leads()) return Request::kNone;
  checkpoints_->ThrowIfWriteFailed();
  if (watch_.suspension_wanted()) return Request::kSuspend;
  const int64_t interval = job_.training.seconds_per_checkpoint;
  return interval > 0 && since_checkpoint_.seconds() >= interval ? Request::kCheckpoint
                                                                 : Request::kNone;
}

void AttemptObserver::SaveEmbeddings(int64_t step, Embeddings& embeddings) {
  store_.WriteEmbeddings(assignment_.attempt(), step, [&](const StoreClient::TakeBytes& send) {
    embeddings.Save([&](std::span<const float> records) { send(AsBytes(records)); });
  });
}

void AttemptObserver::SaveCheckpoint(Checkpoint&& checkpoint, bool last) {
  since_checkpoint_.Restart();
  v1::TrainResponse response = Describe(checkpoint);
  if (last) Send(response, checkpoint);
  checkpoints_->Add(std::move(checkpoint));
  if (!last) return;
  checkpoints_->Flush(watch_.token());
  response.mutable_progress()->set_checkpoint_step(checkpoints_->durable_step());
  writer_.Write(response);
}

void AttemptObserver::Finish(TrainingResult result, Embeddings* embeddings,
                             const std::optional<EdgeSplitCounts>& edge_splits) {
  if (!results_) results_.emplace(store_, assignment_, job_);
  if (embeddings != nullptr && !result.paused) {
    const auto add = [&](std::span<const float> records) {
      results_->AddEmbeddings(records, job_.inputs.embeddings.width);
      watch_.NoteProgress();
    };
    add({});  // This rank may own no row, and the store still needs their width.
    embeddings->Export(add);
  }
  if (leads() && !result.paused) {
    CompleteModel(result.weights, job_, assignment_.dataset());
    results_->Finish(EncodeModel(result.weights, assignment_.dataset()),
                     EncodeReport(result, assignment_, job_, edge_splits));
  } else {
    results_->Finish("", "");
  }
  if (!leads()) return;
  v1::TrainResponse response = Describe(result);
  response.set_paused(result.paused);
  SetFinalScores(result, job_.evaluation.metric, *response.mutable_progress());
  Send(std::move(response), result, /*is_done=*/true);
}

void AttemptObserver::Report(Activity activity, const History& so_far) {
  constexpr double kSecondsPerReport = 0.1;
  if (!leads() || (activity == activity_ && since_report_.seconds() < kSecondsPerReport)) return;
  activity_ = activity;
  since_report_.Restart();
  Send(Describe(so_far), so_far);
}

void AttemptObserver::Send(v1::TrainResponse response, const History& so_far, bool is_done) {
  // A resumed attempt has all earlier steps to send, which may be too many for one message.
  constexpr int kStepsPerResponse = 10'000;
  const auto& validations = so_far.validations;
  int64_t settled = std::ssize(so_far.steps);
  const bool may_validate =
      job_.evaluation.epochs_per_validation > 0 &&
      (settled % job_.training.steps_per_epoch == 0 || settled == job_.training.steps);
  if (!is_done && may_validate && (validations.empty() || validations.back().step < settled)) {
    --settled;
  }
  auto validation = std::ranges::upper_bound(validations, steps_sent_, {}, &ValidationRecord::step);
  do {
    response.clear_steps();
    while (steps_sent_ < settled && response.steps_size() < kStepsPerResponse) {
      const StepRecord& record = so_far.steps[steps_sent_++];
      v1::Step& step = *response.add_steps();
      step.set_step(steps_sent_);
      step.set_loss(record.loss);
      step.set_seconds(record.seconds);
      if (validation != validations.end() && validation->step == steps_sent_) {
        step.set_val_score((validation++)->score);
      }
    }
    writer_.Write(response);
  } while (steps_sent_ < settled);
}

v1::TrainResponse AttemptObserver::Describe(const History& so_far) const {
  v1::TrainResponse response;
  response.set_activity(ActivityName(activity_));
  v1::Progress& progress = *response.mutable_progress();
  const int64_t step = std::ssize(so_far.steps);
  progress.set_step(step);
  progress.set_total_steps(job_.training.steps);
  progress.set_epoch((step + job_.training.steps_per_epoch - 1) / job_.training.steps_per_epoch);
  progress.set_checkpoint_step(checkpoints_->durable_step());
  progress.set_resumed_step(assignment_.first_step());
  *progress.mutable_decisions() = assignment_.decisions();
  if (step > 0) progress.set_loss(so_far.steps.back().loss);
  if (so_far.validations.empty()) return response;
  progress.set_val_score(so_far.validations.back().score);
  if (job_.evaluation.metric == metric::kAccuracy) progress.set_val_accuracy(progress.val_score());
  return response;
}

}  // namespace cleave
