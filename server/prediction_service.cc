// Serves PredictionService by way of the store and an idle worker.

#include <algorithm>
#include <list>
#include <mutex>

#include "absl/hash/hash.h"
#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "cleave/v1/prediction.grpc.pb.h"
#include "cleave/v1/worker.grpc.pb.h"
#include "common/job/dataset_view.h"
#include "common/job/job_config.h"
#include "common/job/job_plan.h"
#include "common/job/layout_names.h"
#include "common/job/model_files/safetensors.h"
#include "common/job/planning/inheritance.h"
#include "common/rpc/bytes.h"
#include "server/coordinator.h"
#include "server/relay.h"
#include "server/services.h"

namespace cleave {
namespace {

constexpr int kMaxIds = 1024;
constexpr size_t kModelsKept = 4;
// Of an answer's values. The rest of a message is left for ids and names.
constexpr size_t kMostAnswerBytes = size_t{kMaxMessageBytes} / 4 * 3;

// A model that has been checked against a dataset.
struct Prepared {
  size_t key;
  ModelRun run;
  v1::Dataset dataset;  // With the model's encoders and classes.
  JobPlan job;
};

void AddPrediction(const std::string& id, std::span<const float> row, const v1::Classes& classes,
                   v1::PredictResponse& response) {
  const std::span logits = row.first(classes.names_size());
  v1::Prediction& prediction = *response.add_predictions();
  prediction.set_id(id);
  if (KindOf(classes) == OutputKind::kClassLogits) {
    prediction.set_prediction(
        classes.names(static_cast<int>(std::ranges::max_element(logits) - logits.begin())));
  }
  prediction.mutable_logits()->Assign(logits.begin(), logits.end());
  prediction.mutable_embedding()->Assign(logits.end(), row.end());
}

class PredictionService final : public v1::PredictionService::Service {
 public:
  explicit PredictionService(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status Predict(grpc::ServerContext* context, const v1::PredictRequest* request,
                       v1::PredictResponse* response) override {
    return ToGrpc(Answer(*context, *request, *response));
  }

 private:
  absl::Status Answer(const grpc::ServerContext& context, const v1::PredictRequest& request,
                      v1::PredictResponse& response) {
    if (request.ids().empty() || request.ids_size() > kMaxIds) {
      return BadInput("there are ", request.ids_size(), " ids; a prediction takes 1 to ", kMaxIds,
                      ", and an inference job all of them");
    }
    const Abandoned abandoned = [&] { return context.IsCancelled(); };
    CLEAVE_ASSIGN_OR_RETURN(const v1::Daemon store, coordinator_.AwaitStore(abandoned));
    CLEAVE_ASSIGN_OR_RETURN(const auto prepared, Prepare(context, store, request));
    const auto& [key, run, dataset, job] = *prepared;
    const int64_t width = run.model.classes.names_size() + job.embedding_width;
    if (sizeof(float) * width * request.ids_size() > kMostAnswerBytes) {
      return BadInput("the answer for ", request.ids_size(),
                      " ids would be too large; ask for fewer");
    }

    if (job.labels_edges()) {
      return BadInput("ids are of vertices, and this model predicts edges; use 'cleave infer'");
    }
    if (job.links && dataset.vertex_types_size() > 1) {
      return BadInput("ids are of one vertex type, and this model embeds several; use inference");
    }
    const int type = run.model.classes.vertex_type();
    const int64_t first = FirstVertex(dataset, type);
    v1::FindVerticesRequest lookup;
    lookup.set_vertex_type(type);
    *lookup.mutable_dataset() = dataset.ref();
    *lookup.mutable_ids() = request.ids();
    CLEAVE_ASSIGN_OR_RETURN(
        const auto found, Ask(context, store, &v1::GraphStoreService::Stub::FindVertices, lookup));
    std::vector<int32_t> distinct;
    for (const int64_t vertex : found.vertices())
      distinct.push_back(static_cast<int32_t>(first + vertex));
    std::ranges::sort(distinct);
    distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
    CLEAVE_ASSIGN_OR_RETURN(const std::string bytes, Compute(context, store, *prepared, distinct));
    const std::span rows = ValuesIn<float>(bytes);
    if (rows.size() != distinct.size() * width)
      return absl::InternalError("the worker sent too few rows");

    for (int i = 0; i < request.ids_size(); ++i) {
      const auto row =
          std::ranges::lower_bound(distinct, first + found.vertices(i)) - distinct.begin();
      AddPrediction(request.ids(i), rows.subspan(row * width, width), run.model.classes, response);
    }
    *response.mutable_classes() = run.model.classes;
    *response.mutable_dataset() = dataset.ref();
    response.set_text_ids(dataset.vertex_types(type).text_ids());
    return absl::OkStatus();
  }

  // The part of a request that says what to run, as a job on one worker.
  absl::StatusOr<v1::SubmitJobRequest> AsJob(const v1::PredictRequest& request) const {
    v1::SubmitJobRequest job;
    job.set_model_job_id(request.model_job_id());
    job.set_model(request.model());
    *job.mutable_classes() = request.classes();
    const v1::JobConfig& given = request.config();
    v1::JobConfig& config = *job.mutable_config();
    if (!request.model_job_id().empty()) {
      CLEAVE_ASSIGN_OR_RETURN(const v1::Job trained,
                              coordinator_.jobs().Get(request.model_job_id()));
      *config.mutable_dataset() = trained.config().dataset();
      config.mutable_dataset()->set_created_unix_ms(trained.dataset_created_unix_ms());
      *config.mutable_resources() = trained.config().resources();
    }
    if (given.has_dataset()) *config.mutable_dataset() = given.dataset();
    if (given.has_resources()) *config.mutable_resources() = given.resources();
    config = InheritModel(given, config);
    *config.mutable_infer() = given.infer();
    config.mutable_parallel()->set_order(kNativeOrder);
    if (config.dataset().name().empty()) return BadInput("dataset is required");
    return job;
  }

  absl::StatusOr<std::shared_ptr<const Prepared>> Prepare(const grpc::ServerContext& context,
                                                          const v1::Daemon& store,
                                                          const v1::PredictRequest& request) {
    CLEAVE_ASSIGN_OR_RETURN(const v1::SubmitJobRequest job, AsJob(request));
    v1::GetDatasetRequest wanted;
    *wanted.mutable_dataset() = job.config().dataset();
    CLEAVE_ASSIGN_OR_RETURN(const auto stored,
                            Ask(context, store, &v1::CatalogService::Stub::GetDataset, wanted));
    const size_t key = absl::HashOf(job.SerializeAsString(), stored.SerializeAsString());
    std::unique_lock lock(mutex_);
    for (const auto& kept : prepared_) {
      if (kept->key == key) return kept;
    }
    lock.unlock();
    CLEAVE_ASSIGN_OR_RETURN(ModelRun run,
                            coordinator_.Resolve(job, [&] { return context.IsCancelled(); }));
    CLEAVE_ASSIGN_OR_RETURN(v1::Dataset dataset, run.FitTo(stored.dataset()));
    JobPlan plan = CompileJob(run.config, dataset);
    lock.lock();
    if (prepared_.size() == kModelsKept) prepared_.pop_front();
    return prepared_.emplace_back(std::make_shared<Prepared>(
        Prepared{key, std::move(run), std::move(dataset), std::move(plan)}));
  }

  absl::StatusOr<std::string> Compute(const grpc::ServerContext& context, const v1::Daemon& store,
                                      const Prepared& prepared, std::span<const int32_t> vertices) {
    CLEAVE_ASSIGN_OR_RETURN(const auto pair,
                            coordinator_.AwaitIdlePair(prepared.key, ModulesOf(prepared.run.config),
                                                       [&] { return context.IsCancelled(); }));
    AttemptPlan plan;
    plan.attempt.set_job_id(absl::StrCat("predict-", absl::Hex(prepared.key),
                                         pair.sampler.instance(), store.instance()));
    plan.config = prepared.run.config;
    plan.store = store;
    plan.workers = {pair.worker};
    plan.samplers = {pair.sampler};
    CLEAVE_ASSIGN_OR_RETURN(plan.config, LimitToWorkers(plan, prepared.dataset));
    v1::ComputeRequest request;
    CLEAVE_ASSIGN_OR_RETURN(*request.mutable_assignment(), plan.SharedAssignment(prepared.dataset));
    if (request.assignment().has_memory()) {
      v1::MemoryPlan& memory = *request.mutable_assignment()->mutable_memory();
      memory.set_halo_bytes(BudgetForHalo(prepared.job, memory, plan.PairBudget()));
    }
    request.mutable_vertices()->Assign(vertices.begin(), vertices.end());
    CLEAVE_ASSIGN_OR_RETURN(auto response,
                            Ask(context, pair.worker, &v1::WorkerService::Stub::Compute, request));
    if (response.needs_model()) {
      request.set_model(prepared.run.model.weights);
      CLEAVE_ASSIGN_OR_RETURN(
          response, Ask(context, pair.worker, &v1::WorkerService::Stub::Compute, request));
    }
    return std::move(*response.mutable_rows());
  }

  // The call ends with the client's, since loading a graph has no deadline of its own.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Ask(const grpc::ServerContext& context, const v1::Daemon& daemon,
                               grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Response*),
                               const Request& request) {
    const auto call = grpc::ClientContext::FromServerContext(context);
    Response response;
    const absl::Status status =
        FromGrpc((Stub(channels_.To(daemon)).*method)(call.get(), request, &response));
    if (status.ok()) return response;
    return absl::IsNotFound(status) || absl::IsInvalidArgument(status) ? status
                                                                       : Blame(daemon, status);
  }

  Coordinator& coordinator_;
  std::mutex mutex_;
  std::list<std::shared_ptr<const Prepared>> prepared_;
  DaemonChannels channels_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakePredictionService(Coordinator& coordinator) {
  return std::make_unique<PredictionService>(coordinator);
}

}  // namespace cleave
