// Serves the catalog, and reads of a graph, by way of the store.

#include "absl/log/log.h"
#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/rpc/status.h"
#include "server/best_model.h"
#include "server/coordinator.h"
#include "server/relay.h"
#include "server/services.h"

namespace cleave {
namespace {

using grpc::ServerContext;

// The error names the store, or the client would think that the coordinator was unavailable.
grpc::Status Explain(const v1::Daemon& store, const grpc::Status& outcome) {
  const absl::Status status = FromGrpc(outcome);
  return ToGrpc(absl::IsUnavailable(status) ? Blame(store, status) : status);
}

class CatalogRelay final : public v1::CatalogService::Service {
 public:
  explicit CatalogRelay(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status ImportDataset(ServerContext* context,
                             grpc::ServerReader<v1::ImportDatasetRequest>* reader,
                             v1::ImportDatasetResponse* response) override {
    const auto whole = coordinator_.AwaitStore(WhenCancelled(context), Coordinator::Shards::kAll);
    if (!whole.ok()) return ToGrpc(whole.status());
    grpc::Status status = Relay(context, [&](Stub& store, grpc::ClientContext* call) {
      const auto writer = store.ImportDataset(call, response);
      // A failed write means that the store has ended the call, and Finish says why.
      for (v1::ImportDatasetRequest part; reader->Read(&part);) {
        if (!writer->Write(part)) return writer->Finish();
      }
      if (context->IsCancelled()) call->TryCancel();
      writer->WritesDone();
      return writer->Finish();
    });
    if (status.ok() && response->dataset().ref().version() > 1 && !response->repeated()) {
      v1::CompactDatasetRequest upkeep;
      upkeep.set_name(response->dataset().ref().name());
      upkeep.set_if_it_pays(true);
      const absl::Status compacted = coordinator_.Compact(upkeep, WhenCancelled(context)).status();
      LOG_IF(WARNING, !compacted.ok()) << "earlier versions stay for now: " << compacted;
    }
    return status;
  }

  grpc::Status CompactDataset(ServerContext* context, const v1::CompactDatasetRequest* request,
                              v1::CompactDatasetResponse* response) override {
    return Reply(coordinator_.Compact(*request, WhenCancelled(context)), response);
  }

  grpc::Status ListResults(ServerContext* context, const v1::ListResultsRequest* request,
                           v1::ListResultsResponse* response) override {
    grpc::Status status = Relay(context, [&](Stub& store, grpc::ClientContext* call) {
      return store.ListResults(call, *request, response);
    });
    for (v1::StoredResults& results : *response->mutable_results()) {
      results.set_lost(!coordinator_.jobs().Get(results.job_id()).ok());
    }
    return status;
  }

  grpc::Status GetDataset(ServerContext* context, const v1::GetDatasetRequest* request,
                          v1::GetDatasetResponse* response) override {
    return Relay(context, [&](Stub& store, grpc::ClientContext* call) {
      return store.GetDataset(call, *request, response);
    });
  }

  grpc::Status ListDatasets(ServerContext* context, const v1::ListDatasetsRequest* request,
                            v1::ListDatasetsResponse* response) override {
    return Relay(context, [&](Stub& store, grpc::ClientContext* call) {
      return store.ListDatasets(call, *request, response);
    });
  }

  grpc::Status DeleteDataset(ServerContext* context, const v1::DeleteDatasetRequest* request,
                             v1::DeleteDatasetResponse*) override {
    return ToGrpc(coordinator_.DeleteDataset(request->name(), WhenCancelled(context)));
  }

  grpc::Status DownloadResults(ServerContext* context, const v1::DownloadResultsRequest* request,
                               grpc::ServerWriter<v1::DownloadResultsResponse>* writer) override {
    const auto job = coordinator_.AwaitCheckpoint(request->job_id(), WhenCancelled(context));
    if (job.ok() && IsFinal(job->state()) && job->state() != v1::JOB_STATE_SUCCEEDED) {
      const auto store = coordinator_.AwaitStore(WhenCancelled(context));
      return ToGrpc(store.ok() ? SendBestModel(*job, *store, *context, *writer) : store.status());
    }
    return Relay(context, [&](Stub& store, grpc::ClientContext* call) {
      return Forward(*store.DownloadResults(call, *request), *call, *writer);
    });
  }

  grpc::Status ListDestinations(ServerContext* context, const v1::ListDestinationsRequest* request,
                                grpc::ServerWriter<v1::ListDestinationsResponse>* writer) override {
    return Relay(context, [&](Stub& store, grpc::ClientContext* call) {
      return Forward(*store.ListDestinations(call, *request), *call, *writer);
    });
  }

  grpc::Status DeleteResults(ServerContext* context, const v1::DeleteResultsRequest* request,
                             v1::DeleteResultsResponse* response) override {
    return Relay(context, [&](Stub& store, grpc::ClientContext* call) {
      return store.DeleteResults(call, *request, response);
    });
  }

 private:
  using Stub = v1::CatalogService::Stub;

  grpc::Status Relay(const ServerContext* context,
                     const std::function<grpc::Status(Stub&, grpc::ClientContext*)>& forward) {
    const absl::StatusOr<v1::Daemon> store = coordinator_.AwaitStore(WhenCancelled(context));
    if (!store.ok()) return ToGrpc(store.status());
    Stub stub(Connect(store->address()));
    const auto call = grpc::ClientContext::FromServerContext(*context);
    return Explain(*store, forward(stub, call.get()));
  }

  Coordinator& coordinator_;
};

// The calls that write, or that belong to jobs, stay UNIMPLEMENTED.
class GraphRelay final : public v1::GraphStoreService::Service {
 public:
  explicit GraphRelay(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status ReadVertices(ServerContext* context, const v1::ReadVerticesRequest* request,
                            grpc::ServerWriter<v1::ReadVerticesResponse>* writer) override {
    coordinator_.NoteRead(request->dataset());
    return Relay(*context, &Stub::ReadVertices, *request, *writer);
  }

  grpc::Status ReadTopology(ServerContext* context, const v1::ReadTopologyRequest* request,
                            grpc::ServerWriter<v1::ReadTopologyResponse>* writer) override {
    coordinator_.NoteRead(request->selection().layout().dataset());
    return Relay(*context, &Stub::ReadTopology, *request, *writer);
  }

  grpc::Status ReadFeatures(ServerContext* context, const v1::ReadFeaturesRequest* request,
                            grpc::ServerWriter<v1::ReadFeaturesResponse>* writer) override {
    coordinator_.NoteRead(request->selection().layout().dataset());
    return Relay(*context, &Stub::ReadFeatures, *request, *writer);
  }

  grpc::Status ReadEdgeFeatures(ServerContext* context, const v1::ReadEdgeFeaturesRequest* request,
                                grpc::ServerWriter<v1::ReadEdgeFeaturesResponse>* writer) override {
    coordinator_.NoteRead(request->selection().layout().dataset());
    return Relay(*context, &Stub::ReadEdgeFeatures, *request, *writer);
  }

  grpc::Status ReadIds(ServerContext* context, const v1::ReadIdsRequest* request,
                       grpc::ServerWriter<v1::ReadIdsResponse>* writer) override {
    coordinator_.NoteRead(request->dataset());
    return Relay(*context, &Stub::ReadIds, *request, *writer);
  }

  grpc::Status ReadTargets(ServerContext* context, const v1::ReadTargetsRequest* request,
                           grpc::ServerWriter<v1::ReadTargetsResponse>* writer) override {
    coordinator_.NoteRead(request->dataset());
    return Relay(*context, &Stub::ReadTargets, *request, *writer);
  }

 private:
  using Stub = v1::GraphStoreService::Stub;

  template <typename Read, typename Request, typename Response>
  grpc::Status Relay(const ServerContext& context, Read read, const Request& request,
                     grpc::ServerWriter<Response>& writer) {
    const absl::StatusOr<v1::Daemon> store = coordinator_.AwaitStore(WhenCancelled(&context));
    if (!store.ok()) return ToGrpc(store.status());
    Stub stub(channels_.To(*store));
    const auto call = grpc::ClientContext::FromServerContext(context);
    return Explain(*store, Forward(*(stub.*read)(call.get(), request), *call, writer));
  }

  Coordinator& coordinator_;
  DaemonChannels channels_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeCatalogRelay(Coordinator& coordinator) {
  return std::make_unique<CatalogRelay>(coordinator);
}

std::unique_ptr<grpc::Service> MakeGraphRelay(Coordinator& coordinator) {
  return std::make_unique<GraphRelay>(coordinator);
}

}  // namespace cleave
