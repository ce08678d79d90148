#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "cleave/v1/worker.grpc.pb.h"
#include "common/rpc/last_loaded.h"
#include "worker/service/attempt_watch.h"
#include "worker/service/loaded_part.h"
#include "worker/service/remote_peers.h"
#include "worker/service/worker_metrics.h"

namespace cleave {

struct WorkerOptions {
  Processor processor;
  std::string coordinator;
  std::string host;  // Where other workers reach this one.
  // Finds an assignment's batches in this process, or null. Empty if the process has no sampler.
  std::function<std::shared_ptr<BatchSource>(const v1::Assignment&, Hosting)> hosted_sampler = {};
};

class WorkerService final : public v1::WorkerService::Service {
 public:
  WorkerService(WorkerOptions options, prometheus::Registry& metrics);
  ~WorkerService() override;

  grpc::Status Train(grpc::ServerContext* context, const v1::TrainRequest* request,
                     grpc::ServerWriter<v1::TrainResponse>* writer) override;
  grpc::Status Compute(grpc::ServerContext* context, const v1::ComputeRequest* request,
                       v1::ComputeResponse* response) override;

  // Frees Compute's model, and the features of an earlier job unless this one can use them.
  void MakeRoomFor(const v1::Assignment& assignment);

 private:
  struct Standby;

  std::shared_ptr<BatchSource> BatchesOf(const v1::Assignment& assignment,
                                         const std::stop_token& stop, Hosting hosting) const;
  std::shared_ptr<LoadedPart> PartOf(const v1::Assignment& assignment, const std::stop_token& stop);
  void RunAttempt(const v1::TrainRequest& request, grpc::ServerWriter<v1::TrainResponse>& writer,
                  AttemptWatch& watch);

  const WorkerOptions options_;
  WorkerMetrics metrics_;
  LastLoaded<LoadedPart> parts_;
  // A cancelled attempt gives its memory back before the next one takes any.
  std::timed_mutex device_in_use_;
  std::mutex standby_mutex_;  // Taken after that one.
  std::unique_ptr<Standby> standby_;
};

}  // namespace cleave
