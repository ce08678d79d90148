#include "worker/service/worker_service.h"

#include <chrono>
#include <utility>

#include "common/job/job_config.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/metrics.h"
#include "common/rpc/store_client.h"
#include "worker/service/remote_peers.h"
#include "worker/service/result_files.h"
#include "worker/trainer.h"

namespace cleave {
namespace {

// A cancelled attempt stops between layers, and one layer of an evaluation can span the graph.
constexpr std::chrono::minutes kWindDownLimit{10};

TrainerOptions OptionsOf(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const v1::ModelConfig& model = config.model();
  const v1::TrainConfig& train = config.train();
  const v1::VertexType& vertices = dataset.vertex_types(0);
  return {.model = {.type = ModelTypeNamed(model.type()),
                    .layers = model.layers(),
                    .features = vertices.feature_width(),
                    .hidden = model.hidden(),
                    .classes = vertices.classes_size(),
                    .heads = model.has_heads() ? model.heads() : 1,
                    .dropout = model.dropout(),
                    .seed = train.seed()},
          .learning_rate = train.lr(),
          .weight_decay = train.weight_decay(),
          .steps = TotalSteps(config, dataset),
          .steps_per_epoch = StepsPerEpoch(config, dataset),
          .epochs_per_validation = config.eval().every(),
          .patience = train.has_patience() ? std::optional(train.patience()) : std::nullopt};
}

// Tells the coordinator of each change of activity, and of steps ten times a second.
class ProgressReporter {
 public:
  ProgressReporter(const TrainerOptions& options, grpc::ServerWriter<v1::TrainResponse>& writer)
      : options_(options), writer_(writer) {}

  void Update(Activity activity, const TrainingResult& so_far) {
    const auto now = std::chrono::steady_clock::now();
    if (activity == activity_ && now < next_update_) return;
    activity_ = activity;
    next_update_ = now + std::chrono::milliseconds(100);
    writer_.Write(Describe(so_far));
  }

  void Finish(const TrainingResult& result) {
    v1::TrainResponse response = Describe(result);
    v1::Progress& progress = *response.mutable_progress();
    const Predictions& scores = result.predictions;
    if (scores.validation_accuracy) progress.set_val_accuracy(*scores.validation_accuracy);
    if (scores.test_accuracy) progress.set_test_accuracy(*scores.test_accuracy);
    writer_.Write(response);
  }

 private:
  v1::TrainResponse Describe(const TrainingResult& so_far) const {
    v1::TrainResponse response;
    response.set_activity(activity_ == Activity::kTraining     ? "training"
                          : activity_ == Activity::kValidating ? "validating"
                                                               : "predicting");
    v1::Progress& progress = *response.mutable_progress();
    const int64_t step = std::ssize(so_far.steps);
    progress.set_step(step);
    progress.set_total_steps(options_.steps);
    progress.set_epoch((step + options_.steps_per_epoch - 1) / options_.steps_per_epoch);
    if (step > 0) progress.set_loss(so_far.steps.back().loss);
    if (!so_far.validations.empty()) progress.set_val_accuracy(so_far.validations.back().accuracy);
    return response;
  }

  const TrainerOptions& options_;
  grpc::ServerWriter<v1::TrainResponse>& writer_;
  Activity activity_ = Activity::kTraining;
  std::chrono::steady_clock::time_point next_update_;
};

void Save(const v1::Assignment& assignment, const TrainingResult& result, StoreClient& store) {
  StoreClient::Results results{"", "", result.predictions.vertices, result.predictions.logits};
  if (assignment.rank() == 0) {
    const v1::VertexType& vertices = assignment.dataset().vertex_types(0);
    results.model = EncodeSafetensors(result.weights);
    results.report = EncodeReport(result, {vertices.classes().begin(), vertices.classes().end()},
                                  vertices.text_classes());
  }
  store.WriteResults(assignment, results);
}

}  // namespace

WorkerService::WorkerService(WorkerOptions options, prometheus::Registry& metrics)
    : options_(std::move(options)),
      steps_(AddCounter(metrics, "cleave_worker_steps_total", "Training steps done.")),
      step_seconds_(AddCounter(metrics, "cleave_worker_step_seconds_total",
                               "Wall time of those steps, with their waits.")),
      loss_(AddGauge(metrics, "cleave_worker_loss", "The latest step's loss.")) {}

grpc::Status WorkerService::Train(grpc::ServerContext* context, const v1::TrainRequest* request,
                                  grpc::ServerWriter<v1::TrainResponse>* writer) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    CheckAssignment(request->assignment());
    const std::unique_lock lock(device_in_use_, kWindDownLimit);
    if (!lock) throw std::runtime_error("an earlier job has not let go of this worker's device");
    RunAttempt(request->assignment(), *writer, stop);
  });
}

void WorkerService::RunAttempt(const v1::Assignment& assignment,
                               grpc::ServerWriter<v1::TrainResponse>& writer,
                               const std::stop_token& stop) {
  const TrainerOptions trainer = OptionsOf(assignment.config(), assignment.dataset());
  const TeamOptions team{assignment.rank(), assignment.config().parallel().workers(),
                         assignment.layout().parts(), assignment.use_nccl(), options_.host};
  const int part = team.rank % team.parts;
  const int64_t width = trainer.model.features;
  std::shared_ptr<BatchSource> batches;
  if (options_.hosted_sampler) batches = options_.hosted_sampler(assignment.attempt());
  if (batches == nullptr) batches = ConnectToSampler(assignment, options_.processor, stop);

  Device device(options_.processor);
  StoreClient store(assignment.store(), stop);
  Array<float> features(device.memory());
  NodeClassification task = [&] {
    const VertexTable vertices = store.ReadVertices(assignment.layout());
    store.ReadFeatures(assignment.layout(), part, vertices, width, features);
    return NodeClassification(device, vertices, part);
  }();
  Collectives collectives(
      team, device, ConnectToRendezvous(options_.coordinator, assignment.attempt(), stop), stop);

  ProgressReporter reporter(trainer, writer);
  const TrainingResult result =
      cleave::Train(trainer,
                    {device,
                     collectives,
                     *batches,
                     task,
                     {features.data(), features.size() / width, width, width}},
                    [&](Activity activity, const TrainingResult& so_far) {
                      if (team.rank == 0) reporter.Update(activity, so_far);
                      if (activity != Activity::kTraining) return;
                      steps_.Increment();
                      step_seconds_.Increment(so_far.steps.back().seconds);
                      loss_.Set(so_far.steps.back().loss);
                    });
  Save(assignment, result, store);
  if (team.rank == 0) reporter.Finish(result);
}

}  // namespace cleave
