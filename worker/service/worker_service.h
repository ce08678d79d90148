#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "cleave/v1/worker.grpc.pb.h"
#include "common/rpc/last_loaded.h"
#include "worker/service/attempt_watch.h"
#include "worker/service/worker_metrics.h"
#include "worker/worker_context.h"

namespace cleave {

struct WorkerOptions {
  Processor processor;
  std::string coordinator;
  std::string host;  // Where other workers reach this one.
  // Finds an attempt's batches in this process, or null. Empty if the process has no sampler.
  std::function<std::shared_ptr<BatchSource>(const v1::Attempt&)> hosted_sampler = {};
};

class WorkerService final : public v1::WorkerService::Service {
 public:
  WorkerService(WorkerOptions options, prometheus::Registry& metrics);

  grpc::Status Train(grpc::ServerContext* context, const v1::TrainRequest* request,
                     grpc::ServerWriter<v1::TrainResponse>* writer) override;

  // Frees the features of an earlier job, unless this one can use them.
  void MakeRoomFor(const v1::Assignment& assignment);

 private:
  struct Part {
    Labels labels;
    RowStore features;
  };

  Part LoadPart(const v1::Assignment& assignment, const std::stop_token& stop);
  void RunAttempt(const v1::TrainRequest& request, grpc::ServerWriter<v1::TrainResponse>& writer,
                  AttemptWatch& watch);

  const WorkerOptions options_;
  WorkerMetrics metrics_;
  LastLoaded<Part> parts_;
  // A cancelled attempt gives its memory back before the next one takes any.
  std::timed_mutex device_in_use_;
};

}  // namespace cleave
