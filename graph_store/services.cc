#include "graph_store/services.h"

#include <thread>

#include "absl/log/log.h"
#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/rpc/metrics.h"
#include "common/rpc/status.h"
#include "graph_store/checkpoints.h"
#include "graph_store/compaction/compaction.h"
#include "graph_store/datasets.h"
#include "graph_store/edge_feature_reads.h"
#include "graph_store/graph_reads.h"
#include "graph_store/ids.h"
#include "graph_store/layouts.h"
#include "graph_store/listings.h"
#include "graph_store/names.h"
#include "graph_store/new_version.h"
#include "graph_store/results.h"
#include "graph_store/survey/survey.h"
#include "graph_store/tables/stored_targets.h"

namespace cleave::store {
namespace {

using grpc::ServerContext;
using grpc::ServerReader;
using grpc::ServerWriter;

struct Metrics {
  explicit Metrics(prometheus::Registry& registry)
      : datasets(AddGauge(registry, "cleave_store_datasets", "Datasets stored.")),
        imports(AddCounters(registry, "cleave_store_imports_total", "Imports, by outcome.")),
        imports_stored(imports.Add({{"outcome", "stored"}})),
        imports_failed(imports.Add({{"outcome", "failed"}})),
        bytes_read(ReadBytesCounter(registry)),
        bytes_written(AddCounter(registry, "cleave_store_written_bytes_total",
                                 "Bytes streamed into the store.")) {}

  prometheus::Gauge& datasets;
  prometheus::Family<prometheus::Counter>& imports;
  prometheus::Counter& imports_stored;
  prometheus::Counter& imports_failed;
  prometheus::Counter& bytes_read;
  prometheus::Counter& bytes_written;
};

template <typename Message>
auto SourceOf(ServerContext* context, ServerReader<Message>* reader, Metrics& metrics) {
  return [context, reader, &metrics](Message& message) -> absl::StatusOr<bool> {
    if (reader->Read(&message)) {
      metrics.bytes_written.Increment(static_cast<double>(message.ByteSizeLong()));
      return true;
    }
    if (context->IsCancelled()) return absl::CancelledError("the sender went away");
    return false;
  };
}

template <typename Message>
auto SinkOf(ServerWriter<Message>* writer, Metrics& metrics) {
  return [writer, &metrics](const Message& message) {
    if (!writer->Write(message)) return absl::CancelledError("the receiver went away");
    metrics.bytes_read.Increment(static_cast<double>(message.ByteSizeLong()));
    return absl::OkStatus();
  };
}

template <typename Response>
grpc::Status Reply(absl::StatusOr<Response> answer, Response* response) {
  if (!answer.ok()) return ToGrpc(answer.status());
  *response = *std::move(answer);
  return grpc::Status::OK;
}

class CatalogAdapter final : public v1::CatalogService::Service {
 public:
  CatalogAdapter(Database& database, Results& results, Metrics& metrics)
      : database_(database), results_(results), metrics_(metrics) {
    CountDatasets();
  }

  grpc::Status ImportDataset(ServerContext* context, ServerReader<v1::ImportDatasetRequest>* reader,
                             v1::ImportDatasetResponse* response) override {
    auto imported = store::ImportDataset(database_, SourceOf(context, reader, metrics_));
    if (!imported.ok()) {
      metrics_.imports_failed.Increment();
    } else if (!imported->repeated()) {
      metrics_.imports_stored.Increment();
      const v1::DatasetRef& stored = imported->dataset().ref();
      LOG(INFO) << "stored version " << stored.version() << " of " << Quoted(stored.name());
      CountDatasets();
    }
    return Reply(std::move(imported), response);
  }

  grpc::Status GetDataset(ServerContext*, const v1::GetDatasetRequest* request,
                          v1::GetDatasetResponse* response) override {
    auto dataset = FindDataset(Snapshot(database_), request->dataset());
    if (dataset.ok()) *response->mutable_dataset() = std::move(dataset->description);
    return ToGrpc(dataset.status());
  }

  grpc::Status ListDestinations(ServerContext*, const v1::ListDestinationsRequest* request,
                                ServerWriter<v1::ListDestinationsResponse>* writer) override {
    return ToGrpc(store::ListDestinations(database_, *request, SinkOf(writer, metrics_)));
  }

  grpc::Status ListDatasets(ServerContext*, const v1::ListDatasetsRequest* request,
                            v1::ListDatasetsResponse* response) override {
    return Reply(store::ListDatasets(database_, *request), response);
  }

  grpc::Status ListResults(ServerContext*, const v1::ListResultsRequest* request,
                           v1::ListResultsResponse* response) override {
    return Reply(store::ListResults(database_, *request), response);
  }

  grpc::Status CompactDataset(ServerContext*, const v1::CompactDatasetRequest* request,
                              v1::CompactDatasetResponse* response) override {
    return Reply(store::CompactDataset(database_, *request), response);
  }

  grpc::Status DeleteDataset(ServerContext*, const v1::DeleteDatasetRequest* request,
                             v1::DeleteDatasetResponse*) override {
    const absl::Status deleted = store::DeleteDataset(database_, request->name());
    LOG_IF(INFO, deleted.ok()) << "deleted " << Quoted(request->name());
    CountDatasets();
    return ToGrpc(deleted);
  }

  grpc::Status DownloadResults(ServerContext*, const v1::DownloadResultsRequest* request,
                               ServerWriter<v1::DownloadResultsResponse>* writer) override {
    return ToGrpc(results_.Download(request->job_id(), SinkOf(writer, metrics_)));
  }

  grpc::Status DeleteResults(ServerContext*, const v1::DeleteResultsRequest* request,
                             v1::DeleteResultsResponse*) override {
    return ToGrpc(results_.Delete(request->job_id()));
  }

 private:
  void CountDatasets() {
    const auto names = DatasetNames(database_);
    if (names.ok()) metrics_.datasets.Set(static_cast<double>(names->size()));
  }

  Database& database_;
  Results& results_;
  Metrics& metrics_;
};

class GraphStoreAdapter final : public v1::GraphStoreService::Service {
 public:
  GraphStoreAdapter(Database& database, HeldAttempts& attempts, Checkpoints& checkpoints,
                    Results& results, Metrics& metrics)
      : database_(database),
        attempts_(attempts),
        checkpoints_(checkpoints),
        results_(results),
        metrics_(metrics) {}

  grpc::Status ReadVertices(ServerContext*, const v1::ReadVerticesRequest* request,
                            ServerWriter<v1::ReadVerticesResponse>* writer) override {
    return ToGrpc(store::ReadVertices(database_, *request, SinkOf(writer, metrics_)));
  }

  grpc::Status ReadTopology(ServerContext*, const v1::ReadTopologyRequest* request,
                            ServerWriter<v1::ReadTopologyResponse>* writer) override {
    return ToGrpc(store::ReadTopology(database_, *request, SinkOf(writer, metrics_)));
  }

  grpc::Status ReadFeatures(ServerContext*, const v1::ReadFeaturesRequest* request,
                            ServerWriter<v1::ReadFeaturesResponse>* writer) override {
    return ToGrpc(store::ReadFeatures(database_, *request, SinkOf(writer, metrics_)));
  }

  grpc::Status ReadEdgeFeatures(ServerContext*, const v1::ReadEdgeFeaturesRequest* request,
                                ServerWriter<v1::ReadEdgeFeaturesResponse>* writer) override {
    return ToGrpc(store::ReadEdgeFeatures(database_, *request, SinkOf(writer, metrics_)));
  }

  grpc::Status ReadIds(ServerContext*, const v1::ReadIdsRequest* request,
                       ServerWriter<v1::ReadIdsResponse>* writer) override {
    return ToGrpc(store::ReadIds(database_, *request, SinkOf(writer, metrics_)));
  }

  grpc::Status ReadTargets(ServerContext*, const v1::ReadTargetsRequest* request,
                           ServerWriter<v1::ReadTargetsResponse>* writer) override {
    return ToGrpc(store::ReadTargets(database_, *request, SinkOf(writer, metrics_)));
  }

  grpc::Status SurveyDataset(ServerContext*, const v1::SurveyDatasetRequest* request,
                             v1::SurveyDatasetResponse* response) override {
    return ToGrpc(store::SurveyDataset(database_, *request, *response));
  }

  grpc::Status FindVertices(ServerContext*, const v1::FindVerticesRequest* request,
                            v1::FindVerticesResponse* response) override {
    return ToGrpc(store::FindVertices(database_, *request, *response));
  }

  grpc::Status ReadFinished(ServerContext*, const v1::ReadFinishedRequest* request,
                            ServerWriter<v1::ReadFinishedResponse>* writer) override {
    return ToGrpc(results_.parts().ReadVertices(request->job_id(), SinkOf(writer, metrics_)));
  }

  grpc::Status ReadLogits(ServerContext*, const v1::ReadLogitsRequest* request,
                          ServerWriter<v1::ReadLogitsResponse>* writer) override {
    return ToGrpc(results_.ReadLogits(*request, SinkOf(writer, metrics_)));
  }

  grpc::Status HasLayout(ServerContext*, const v1::HasLayoutRequest* request,
                         v1::HasLayoutResponse* response) override {
    return Reply(store::HasLayout(database_, request->layout()), response);
  }

  grpc::Status ReadLayout(ServerContext*, const v1::ReadLayoutRequest* request,
                          ServerWriter<v1::ReadLayoutResponse>* writer) override {
    return ToGrpc(store::ReadLayout(database_, request->layout(), request->inherited(),
                                    SinkOf(writer, metrics_)));
  }

  grpc::Status WriteLayout(ServerContext* context, ServerReader<v1::WriteLayoutRequest>* reader,
                           v1::WriteLayoutResponse*) override {
    return ToGrpc(store::WriteLayout(database_, SourceOf(context, reader, metrics_)));
  }

  grpc::Status WriteResults(ServerContext* context, ServerReader<v1::WriteResultsRequest>* reader,
                            v1::WriteResultsResponse*) override {
    return ToGrpc(results_.Write(SourceOf(context, reader, metrics_)));
  }

  grpc::Status CommitResults(ServerContext*, const v1::CommitResultsRequest* request,
                             v1::CommitResultsResponse*) override {
    return ToGrpc(results_.Commit(*request));
  }

  grpc::Status HoldAttempt(ServerContext* context, const v1::HoldAttemptRequest* request,
                           ServerWriter<v1::HoldAttemptResponse>* writer) override {
    const v1::Attempt& attempt = request->attempt();
    if (const absl::Status held = attempts_.Hold(attempt); !held.ok()) return ToGrpc(held);
    const absl::StatusOr<int64_t> step = checkpoints_.Step(attempt.job_id());
    const absl::StatusOr<int64_t> finished = results_.parts().CountVertices(attempt.job_id());
    if (step.ok() && finished.ok()) {
      v1::HoldAttemptResponse response;
      response.set_checkpoint_step(*step);
      response.set_finished_vertices(*finished);
      writer->Write(response);
      constexpr std::chrono::milliseconds kPollInterval{50};
      // The synchronous API says that a call was cancelled only when asked.
      while (!context->IsCancelled()) std::this_thread::sleep_for(kPollInterval);
    }
    attempts_.Release(attempt);
    results_.Discard(attempt);
    checkpoints_.Discard(attempt);
    return ToGrpc(step.ok() ? finished.status() : step.status());
  }

  grpc::Status WriteCheckpoint(ServerContext* context,
                               ServerReader<v1::WriteCheckpointRequest>* reader,
                               v1::WriteCheckpointResponse*) override {
    return ToGrpc(checkpoints_.Write(SourceOf(context, reader, metrics_)));
  }

  grpc::Status ReadCheckpoint(ServerContext*, const v1::ReadCheckpointRequest* request,
                              ServerWriter<v1::ReadCheckpointResponse>* writer) override {
    return ToGrpc(checkpoints_.Read(*request, SinkOf(writer, metrics_)));
  }

  grpc::Status DeleteCheckpoint(ServerContext*, const v1::DeleteCheckpointRequest* request,
                                v1::DeleteCheckpointResponse*) override {
    return ToGrpc(checkpoints_.Delete(request->job_id()));
  }

 private:
  Database& database_;
  HeldAttempts& attempts_;
  Checkpoints& checkpoints_;
  Results& results_;
  Metrics& metrics_;
};

}  // namespace

prometheus::Counter& ReadBytesCounter(prometheus::Registry& registry) {
  return AddCounter(registry, "cleave_store_read_bytes_total", "Bytes streamed out of the store.");
}

struct Services::Parts {
  Parts(Database& database, prometheus::Registry& registry)
      : metrics(registry),
        checkpoints(database, attempts),
        results(database, attempts),
        catalog(database, results, metrics),
        graph_store(database, attempts, checkpoints, results, metrics) {}

  Metrics metrics;
  HeldAttempts attempts;
  Checkpoints checkpoints;
  Results results;
  CatalogAdapter catalog;
  GraphStoreAdapter graph_store;
};

Services::Services(Database& database, prometheus::Registry& registry)
    : parts_(std::make_unique<Parts>(database, registry)) {}

Services::~Services() = default;

std::vector<grpc::Service*> Services::all() { return {&parts_->catalog, &parts_->graph_store}; }

}  // namespace cleave::store
