#include "server/serving.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "cleave/v1/prediction.grpc.pb.h"
#include "common/graph/stopwatch.h"
#include "server/store_outage.h"

namespace cleave {
namespace {

// The call ends with the client's.
template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> AskStoreFor(const grpc::ServerContext& context, const v1::Daemon& store,
                                     DaemonChannels& channels,
                                     grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                                  const Request&, Response*),
                                     const Request& request) {
  const auto call = grpc::ClientContext::FromServerContext(context);
  Response response;
  CLEAVE_RETURN_IF_ERROR(
      BlameUnlessInput(store, (Stub(channels.To(store)).*method)(call.get(), request, &response)));
  return response;
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> ServingCall::Find(int32_t vertex_type, const Ids& ids) {
  v1::FindVerticesRequest lookup;
  *lookup.mutable_dataset() = presumed_ ? wanted_.job.config().dataset() : model_->Version();
  lookup.set_vertex_type(vertex_type);
  *lookup.mutable_ids() = ids;
  CLEAVE_ASSIGN_OR_RETURN(const v1::FindVerticesResponse found,
                          AskStoreFor(context_, store_, serving_.stores_,
                                      &v1::GraphStoreService::Stub::FindVertices, lookup));
  if (!model_->IsFor(found.dataset())) return absl::AbortedError("the dataset has changed");
  presumed_ = false;
  return std::vector<int64_t>(found.vertices().begin(), found.vertices().end());
}

absl::StatusOr<v1::ComputeResponse> ServingCall::Compute(v1::ComputeRequest request) {
  const auto weights = [this]() -> absl::StatusOr<std::string_view> {
    if (weights_.empty()) {
      CLEAVE_ASSIGN_OR_RETURN(ModelRun run,
                              serving_.models_.Fetch(wanted_, WhenCancelled(&context_)));
      weights_ = std::move(run.model.weights).tail();
    }
    return std::string_view(weights_);
  };
  return serving_.workers_.Compute({context_, store_, *model_, weights}, std::move(request));
}

Serving::Serving(Coordinator& coordinator, prometheus::Registry& registry)
    : coordinator_(coordinator),
      metrics_(registry),
      models_(coordinator),
      workers_(coordinator, metrics_) {}

grpc::Status Serving::Serve(ServingMetrics::Method& method, const grpc::ServerContext& context,
                            const v1::PredictRequest& request, Answer answer) {
  const Stopwatch stopwatch;
  const absl::Status outcome = Run(context, request, answer);
  method.Count(outcome, stopwatch.seconds());
  return ToGrpc(outcome);
}

absl::Status Serving::Run(const grpc::ServerContext& context, const v1::PredictRequest& request,
                          Answer answer) {
  StoreOutage outage(coordinator_, stores_);
  for (;;) {
    CLEAVE_ASSIGN_OR_RETURN(WantedModel wanted, models_.WantedBy(request));
    CLEAVE_ASSIGN_OR_RETURN(v1::Daemon store, coordinator_.AwaitStore(WhenCancelled(&context)));
    ServingCall call(*this, context, std::move(store), std::move(wanted));
    absl::Status outcome = RunOnce(call, request, answer);
    const bool may_have_lost_preview = absl::IsNotFound(outcome) && !request.changes().empty();
    if (!IsFault(outcome) && !may_have_lost_preview) return outcome;
    if (!outage.HasPassed(WhenCancelled(&context))) return outcome;
  }
}

// A repeated call presumes that the dataset is as it was, which the lookup of its ids confirms. So
// it asks the store only once.
absl::Status Serving::RunOnce(ServingCall& call, const v1::PredictRequest& request, Answer answer) {
  if (request.changes().empty()) call.model_ = models_.Recall(call.wanted_);
  if (call.model_ != nullptr) {
    call.presumed_ = true;
    call.version_ = call.dataset().ref();
    absl::Status outcome = answer(call);
    if (!std::exchange(call.presumed_, false)) return outcome;
  }
  v1::GetDatasetRequest version;
  *version.mutable_dataset() = call.wanted_.job.config().dataset();
  CLEAVE_ASSIGN_OR_RETURN(const v1::GetDatasetResponse stored,
                          AskStoreFor(call.context_, call.store_, stores_,
                                      &v1::CatalogService::Stub::GetDataset, version));
  call.version_ = stored.dataset().ref();
  return request.changes().empty() ? RunOn(stored.dataset(), call, answer)
                                   : RunWithChanges(call, request, answer);
}

absl::Status Serving::RunWithChanges(ServingCall& call, const v1::PredictRequest& request,
                                     Answer answer) {
  constexpr std::chrono::milliseconds kPollInterval{100};
  while (!previews_.try_acquire_for(kPollInterval)) {
    if (call.context_.IsCancelled()) return absl::CancelledError("the caller went away");
  }
  const absl::Cleanup release = [this] { previews_.release(); };
  v1::PreviewAppendRequest append;
  *append.mutable_dataset() = call.version_;
  append.mutable_dataset()->set_created_unix_ms(
      call.wanted_.job.config().dataset().created_unix_ms());
  *append.mutable_changes() = request.changes();
  const auto context = grpc::ClientContext::FromServerContext(call.context_);
  v1::PreviewService::Stub store(stores_.To(call.store_));
  const auto held = store.PreviewAppend(context.get(), append);
  v1::PreviewAppendResponse preview;
  if (!held->Read(&preview)) {
    CLEAVE_RETURN_IF_ERROR(BlameUnlessInput(call.store_, held->Finish()));
    return absl::InternalError("the store sent no preview");
  }
  absl::Status outcome = RunOn(preview.dataset(), call, answer);
  context->TryCancel();
  held->Finish();
  return outcome;
}

absl::Status Serving::RunOn(const v1::Dataset& dataset, ServingCall& call, Answer answer) {
  CLEAVE_ASSIGN_OR_RETURN(
      call.model_,
      models_.Prepare(call.wanted_, dataset, WhenCancelled(&call.context_), call.weights_));
  return answer(call);
}

}  // namespace cleave
