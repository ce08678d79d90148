#include "worker/service/worker_service.h"

#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/graph/waiting.h"
#include "common/job/job_config.h"
#include "common/job/model_file.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/store_client.h"
#include "worker/service/attempt_observer.h"
#include "worker/service/remote_peers.h"
#include "worker/trainer.h"

namespace cleave {
namespace {

// A cancelled attempt stops between layers, and one layer of an evaluation can span the graph.
constexpr std::chrono::minutes kWindDownLimit{10};

std::vector<NamedTensor> WeightsIn(const std::string& model) {
  if (model.empty()) return {};
  absl::StatusOr<std::vector<NamedTensor>> tensors = DecodeSafetensors(model);
  ThrowIfFailed(tensors.status());
  return *std::move(tensors);
}

TrainerOptions OptionsOf(const v1::TrainRequest& request) {
  const v1::Assignment& assignment = request.assignment();
  const v1::JobConfig& config = assignment.config();
  const v1::Dataset& dataset = assignment.dataset();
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
          .patience = train.has_patience() ? std::optional(train.patience()) : std::nullopt,
          .steps_per_checkpoint = train.checkpoint_every(),
          .pipelined = PaceOf(assignment).held > 1,
          .sweeps = assignment.memory().sweep_size() > 0,
          .pause_step = assignment.pause_step(),
          .initial_weights = WeightsIn(request.model())};
}

int64_t FeatureBytes(const v1::Assignment& assignment) {
  return assignment.has_memory() ? assignment.memory().feature_bytes() : Room::kUnlimited;
}

}  // namespace

WorkerService::WorkerService(WorkerOptions options, prometheus::Registry& metrics)
    : options_(std::move(options)), metrics_(metrics), parts_(metrics, "worker") {}

grpc::Status WorkerService::Train(grpc::ServerContext* context, const v1::TrainRequest* request,
                                  grpc::ServerWriter<v1::TrainResponse>* writer) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    CheckAssignment(request->assignment());
    const std::unique_lock lock(device_in_use_, kWindDownLimit);
    if (!lock) throw std::runtime_error("an earlier job has not let go of this worker's device");
    metrics_.busy.Set(1);
    const absl::Cleanup idle = [this] { metrics_.busy.Set(0); };
    AttemptWatch watch(request->assignment(), options_.coordinator, stop);
    try {
      RunAttempt(*request, *writer, watch);
    } catch (const Aborted&) {
      watch.CheckPeers();
      throw;
    }
  });
}

void WorkerService::MakeRoomFor(const v1::Assignment& assignment) {
  parts_.DropUnlessFor(assignment, absl::StrCat(FeatureBytes(assignment)));
}

WorkerService::Part WorkerService::LoadPart(const v1::Assignment& assignment,
                                            const std::stop_token& stop) {
  const Stopwatch loading;
  const v1::LayoutKey& layout = assignment.layout();
  StoreClient store(assignment.store(), stop);
  const int own = assignment.rank() % layout.parts();
  const Processor& processor = options_.processor;
  const v1::VertexType& type = assignment.dataset().vertex_types(0);
  const RowFormat format{type.feature_width(), static_cast<Precision>(type.feature_precision())};
  const VertexTable vertices = store.ReadVertices(layout, type.count());
  // In-degree stands in for how often a vertex is drawn, which it matches in an undirected graph.
  Part part{Labels(processor, vertices, own),
            RowStore(processor, vertices.SizeOf(own), format,
                     Room::On(processor, FeatureBytes(assignment)),
                     vertices.ByRow(vertices.degrees, own))};
  store.ReadFeatures(layout, own, vertices, format.bytes(),
                     std::bind_front(&RowStore::Write, &part.features));
  metrics_.loading.Increment(loading.seconds());
  return part;
}

void WorkerService::RunAttempt(const v1::TrainRequest& request,
                               grpc::ServerWriter<v1::TrainResponse>& writer, AttemptWatch& watch) {
  const v1::Assignment& assignment = request.assignment();
  const std::stop_token stop = watch.token();
  const TrainerOptions trainer = OptionsOf(request);
  const TeamOptions team{assignment.rank(), assignment.config().parallel().workers(),
                         assignment.layout().parts(), assignment.use_nccl(), options_.host};
  std::shared_ptr<BatchSource> batches;
  if (options_.hosted_sampler) batches = options_.hosted_sampler(assignment.attempt());
  if (batches == nullptr) batches = ConnectToSampler(assignment, options_.processor, stop);

  const auto part = parts_.Get(assignment, absl::StrCat(FeatureBytes(assignment)),
                               [&] { return LoadPart(assignment, stop); });
  ReleaseFreedMemory();
  std::optional<Checkpoint> start = LoadCheckpoint(assignment, stop);
  Device device(options_.processor, RoundingNamed(assignment.config().train().precision()));
  NodeClassification task(device, part->labels);
  Collectives collectives(
      team, device, ConnectToRendezvous(options_.coordinator, assignment.attempt(), stop), stop);

  AttemptObserver observer(assignment, trainer, writer, watch, metrics_);
  observer.Finish(cleave::Train(trainer, {device, collectives, *batches, task, part->features},
                                observer, std::move(start)));
}

}  // namespace cleave
