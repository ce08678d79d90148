#pragma once

// What the calls that ask a model online have in common: from a PredictRequest's model, dataset and
// changes, to a worker that has them loaded.

#include <grpcpp/server_context.h>

#include <semaphore>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/serving_workers.h"

namespace cleave {

class Serving;

// One call's model and graph. For the thread that serves the call.
class ServingCall {
 public:
  using Ids = google::protobuf::RepeatedPtrField<std::string>;

  const v1::JobConfig& config() const { return model_->config; }
  const JobPlan& job() const { return model_->job; }
  // With the request's changes, the model's encoders, and its classes as `outputs`.
  const v1::Dataset& dataset() const { return model_->dataset; }
  // For the response: the stored version that is read.
  const v1::DatasetRef& version() const { return version_; }

  // The stable ids of some of a type's vertices. NOT_FOUND names an unknown one.
  absl::StatusOr<std::vector<int64_t>> Find(int32_t vertex_type, const Ids& ids);
  // Has a worker answer `request`, which needs no assignment or model. Call Find first.
  absl::StatusOr<v1::ComputeResponse> Compute(v1::ComputeRequest request);

 private:
  friend class Serving;
  ServingCall(Serving& serving, const grpc::ServerContext& context, v1::Daemon store,
              WantedModel wanted)
      : serving_(serving),
        context_(context),
        store_(std::move(store)),
        wanted_(std::move(wanted)) {}

  Serving& serving_;
  const grpc::ServerContext& context_;
  const v1::Daemon store_;
  const WantedModel wanted_;
  std::shared_ptr<const ServedModel> model_;
  v1::DatasetRef version_;
  // The model is an earlier call's, and the store has yet to say that its version is the one meant.
  bool presumed_ = false;
  std::string weights_;  // Empty until they are needed.
};

// Thread-safe.
class Serving {
 public:
  // It runs again if the dataset turns out to have a newer version, or if the store restarts, so it
  // starts its response afresh each time.
  using Answer = absl::FunctionRef<absl::Status(ServingCall&)>;

  // The references must outlive it.
  Serving(Coordinator& coordinator, prometheus::Registry& registry);

  // Runs `answer` on the model and the graph that `request` names, and counts the call under
  // `method`, which is one of metrics()'s. It reads none of the request's ids.
  grpc::Status Serve(ServingMetrics::Method& method, const grpc::ServerContext& context,
                     const v1::PredictRequest& request, Answer answer);

  ServingMetrics& metrics() { return metrics_; }
  ServedModels& models() { return models_; }

 private:
  friend class ServingCall;
  // Each holds a copy of its model, and a draft in the store.
  static constexpr int kPreviewsAtOnce = 4;

  absl::Status Run(const grpc::ServerContext& context, const v1::PredictRequest& request,
                   Answer answer);
  absl::Status RunOnce(ServingCall& call, const v1::PredictRequest& request, Answer answer);
  absl::Status RunWithChanges(ServingCall& call, const v1::PredictRequest& request, Answer answer);
  absl::Status RunOn(const v1::Dataset& dataset, ServingCall& call, Answer answer);

  Coordinator& coordinator_;
  ServingMetrics metrics_;
  ServedModels models_;
  ServingWorkers workers_;
  DaemonChannels stores_;
  std::counting_semaphore<kPreviewsAtOnce> previews_{kPreviewsAtOnce};
};

}  // namespace cleave
