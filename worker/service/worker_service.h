#pragma once

// The worker's gRPC service. It runs one attempt of a job at a time, and answers online predictions
// while it has none. worker.proto describes the calls.

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "cleave/v1/worker.grpc.pb.h"
#include "common/python_options.h"
#include "common/rpc/last_loaded.h"
#include "worker/service/attempt_context.h"
#include "worker/service/loaded_part.h"
#include "worker/service/online_predictor.h"
#include "worker/service/remote_peers.h"
#include "worker/service/worker_metrics.h"

namespace cleave {

struct WorkerOptions {
  Processor processor;
  std::string coordinator;  // Its address.
  std::string host;         // Where other workers reach this one.
  // Finds an assignment's batches in this process, or returns null. If that happens or this is
  // empty, the worker streams them from its assigned sampler.
  std::function<std::shared_ptr<BatchSource>(const v1::Assignment&, Hosting)> hosted_sampler = {};
  PythonOptions python = {};
  // Loads an assignment's graph for halos, apart from what any sampler holds. If this is empty, a
  // preview takes the place of the assigned sampler's graph.
  std::function<std::shared_ptr<BatchSource>(const v1::Assignment&)> transient_sampler = {};
};

// Thread-safe.
class WorkerService final : public v1::WorkerService::Service {
 public:
  // `metrics` must outlive it.
  WorkerService(WorkerOptions options, prometheus::Registry& metrics);

  grpc::Status Train(grpc::ServerContext* context, const v1::TrainRequest* request,
                     grpc::ServerWriter<v1::TrainResponse>* writer) override;
  grpc::Status Compute(grpc::ServerContext* context, const v1::ComputeRequest* request,
                       v1::ComputeResponse* response) override;
  grpc::Status LoadAndCompute(grpc::ServerContext* context,
                              grpc::ServerReader<v1::LoadAndComputeRequest>* reader,
                              v1::LoadAndComputeResponse* response) override;
  grpc::Status MeasureInterconnect(grpc::ServerContext* context,
                                   const v1::MeasureInterconnectRequest* request,
                                   v1::MeasureInterconnectResponse* response) override;

  // Frees the model of online predictions, and an earlier job's part unless this job can use it. A
  // sampler in this process calls it before loading, since the two share a memory budget.
  void FreeMemoryFor(const v1::Assignment& assignment, const JobPlan& job);

 private:
  void RunAttempt(const AttemptCall& call);
  void ComputeTransient(const v1::ComputeRequest& request, v1::ComputeResponse& response,
                        const std::stop_token& stop);
  std::unique_lock<std::timed_mutex> LockUnlessBusy(std::timed_mutex& mutex,
                                                    const std::stop_token& stop) const;
  std::shared_ptr<BatchSource> BatchesOf(const v1::Assignment& assignment, const JobPlan& job,
                                         const std::stop_token& stop, Hosting hosting) const;
  std::shared_ptr<LoadedPart> PartOf(const v1::Assignment& assignment, const JobPlan& job,
                                     const std::stop_token& stop);

  const WorkerOptions options_;
  WorkerMetrics metrics_;
  LastLoaded<LoadedPart, PartVariant> parts_;
  // Held for a whole call, so that a cancelled attempt gives its memory back before the next one
  // takes any.
  std::timed_mutex device_mutex_;
  // Held in place of that one for a preview, so that other predictions go on while its graph loads.
  // A job takes both.
  std::timed_mutex transient_mutex_;
  std::mutex predictor_mutex_;  // Taken after those.
  std::optional<OnlinePredictor> predictor_;
};

}  // namespace cleave
